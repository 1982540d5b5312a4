// Where the camera is, and where that puts a point on the screen.

const FOCAL_LENGTH = 1 / Math.tan(Math.PI / 8); // Plotly's, in half heights of the view.
const NEAREST = 0.25; // Plotly clips what is near, so a closer look enlarges the mesh instead.

const xyz = ([x, y, z]) => ({ x, y, z });
const listed = ({ x, y, z }) => [x, y, z];
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
const scaled = (a, factor) => a.map((value) => factor * value);
const plus = (a, factor, b) => a.map((value, axis) => value + factor * b[axis]);
const unit = (a) => scaled(a, 1 / (Math.hypot(...a) || 1));
const pointOf = (points, index) => [points[3 * index], points[3 * index + 1], points[3 * index + 2]];
const narrowness = () => Math.max(1, view.clientHeight / view.clientWidth);

function reachOf(points, center) {
  let square = 0;
  for (let index = 0; index < points.length / 3; index++) {
    const offset = plus(pointOf(points, index), -1, center);
    square = Math.max(square, dot(offset, offset));
  }
  return Math.sqrt(square);
}

function measureScene() {
  const reach = [0, 0, 0];
  scene.points.forEach((value, at) => (reach[at % 3] = Math.max(reach[at % 3], Math.abs(value))));
  scene.isFlat = Math.min(...reach) < 0.03;
  scene.distance = scene.isFlat ? 1.5 : 2.7 * Math.max(0.1, reachOf(scene.points, [0, 0, 0]));
}

// The mean normal of the triangles at a place, on the side away from the middle.
function outwardAt(place) {
  let sum = [0, 0, 0];
  const isHere = (index) => [0, 1, 2].every((axis) => scene.points[3 * index + axis] === Math.fround(place[axis]));
  for (let at = 0; at < scene.triangles.length; at++) {
    if (!isHere(scene.triangles[at])) continue;
    const [a, b, c] = [0, 1, 2].map((k) => pointOf(scene.points, scene.triangles[at - (at % 3) + k]));
    const normal = cross(plus(b, -1, a), plus(c, -1, a));
    sum = plus(sum, dot(sum, normal) < 0 ? -1 : 1, normal);
  }
  return unit(dot(sum, sum) ? scaled(sum, dot(sum, place) < 0 ? -1 : 1) : plus(data.toward, 20, place));
}

// How far a camera can back away before another part of the mesh comes between.
function roomFrom(place, toward, most) {
  for (let index = 0; index < scene.points.length / 3; index++) {
    const offset = plus(pointOf(scene.points, index), -1, place);
    const ahead = dot(offset, toward);
    if (ahead > 1e-4 && dot(offset, offset) < 1.1 * ahead ** 2) most = Math.min(most, 0.9 * ahead);
  }
  return most;
}

// The way to a close-up's camera, and its distance. `seenFrom` is a way that is known to be clear.
function framing({ star, shownAt }, seenFrom) {
  if (star) return { toward: data.toward, distance: 3.4 * narrowness() * (reachOf(star.points, shownAt) || 0.01) };
  const most = narrowness() * Math.max(0.04, Math.min(0.7, 16 / Math.sqrt(scene.points.length / 3)));
  if (seenFrom || scene.isFlat) return { toward: seenFrom ?? data.toward, distance: most };
  const outward = outwardAt(shownAt);
  const [outside, inside] = [outward, scaled(outward, -1)].map((toward) => ({
    toward,
    distance: roomFrom(shownAt, toward, most),
  }));
  return inside.distance > 2 * outside.distance ? inside : outside;
}

const magnification = () => (state.focus ? Math.max(1, NEAREST / state.focus.distance) : 1);

function firstCamera() {
  const whole = { shownAt: [0, 0, 0], toward: data.toward, distance: narrowness() * scene.distance };
  const { shownAt: center, toward, distance } = state.focus ?? whole;
  const [eye, zoom] = [plus(center, distance, toward), magnification()];
  const up = Math.abs(toward[1]) < 0.999 ? [0, 1, 0] : [0, 0, -1];
  return { center: xyz(scaled(center, zoom)), eye: xyz(scaled(eye, zoom)), up: xyz(up) };
}

// The public layout lags behind a drag or the wheel, so it is only the fallback.
const currentCamera = () => view._fullLayout?.scene?._scene?.getCamera?.() ?? view.layout.scene.camera;

function cameraAxes() {
  const camera = currentCamera();
  const [eye, center] = [listed(camera.eye), listed(camera.center)];
  const back = unit(plus(eye, -1, center));
  const right = unit(cross(listed(camera.up), back));
  return { eye, center, back, right, up: cross(back, right), distance: Math.hypot(...plus(eye, -1, center)) };
}

// A function from a point to its pixel's column and row in the view, and its depth.
function projection() {
  const { eye, back, right, up } = cameraAxes();
  const [zoom, width, height] = [magnification(), view.clientWidth, view.clientHeight];
  return (x, y, z) => {
    const offset = [zoom * x - eye[0], zoom * y - eye[1], zoom * z - eye[2]];
    const depth = -dot(offset, back);
    const pixels = (FOCAL_LENGTH * height) / 2 / depth;
    return [width / 2 + pixels * dot(offset, right), height / 2 - pixels * dot(offset, up), depth];
  };
}

// By radians to the right and upward, and by a factor on the distance.
function orbit(across, along, factor) {
  const { center, back, right, up, distance } = cameraAxes();
  const toward = unit(plus(plus(back, -Math.tan(across), right), -Math.tan(along), up));
  const eye = plus(center, factor * distance, toward);
  const camera = { center: xyz(center), eye: xyz(eye), up: xyz(unit(plus(up, -dot(up, toward), toward))) };
  return Plotly.relayout(view, { "scene.camera": camera });
}

// Where the camera is, and where that puts a point on the screen. The mesh is centered, and 1 across.

const FOCAL_LENGTH = 1 / Math.tan(Math.PI / 8); // Plotly's, in half heights of the view.
const NEAREST_DISTANCE = 0.25; // Plotly clips what is near, so a closer look enlarges the mesh instead.
const CLOSEST_ZOOM = 0.06; // The user may come this near,
const FARTHEST_ZOOM = 4; // and go this many times as far as the view of the whole mesh.

// Return the factor by which the camera must back away because the view is taller than it is wide.
const narrowness = () => Math.max(1, view.clientHeight / view.clientWidth);

// Return the distance from `center` to the farthest of the points.
function boundingRadius(points, center) {
  let largestSquare = 0;
  for (let index = 0; index < points.length / 3; index++) {
    const offset = subtract(pointAt(points, index), center);
    largestSquare = Math.max(largestSquare, dot(offset, offset));
  }
  return Math.sqrt(largestSquare);
}

// Set `scene.isFlat`, and `scene.distance`, from which the camera sees all of it.
function measureScene() {
  const halfExtent = [0, 0, 0];
  scene.points.forEach((coordinate, index) => {
    const axis = index % 3;
    halfExtent[axis] = Math.max(halfExtent[axis], Math.abs(coordinate));
  });
  scene.isFlat = Math.min(...halfExtent) < 0.03;
  scene.distance = scene.isFlat ? 1.5 : 2.7 * Math.max(0.1, boundingRadius(scene.points, ORIGIN));
}

// Return the mean normal of the triangles that have a corner at `place`, on the side away from the middle.
function outwardNormalAt(place) {
  const isAtPlace = (point) => place.every((value, axis) => scene.points[3 * point + axis] === Math.fround(value));
  let sum = [0, 0, 0];
  for (let corner = 0; corner < scene.triangles.length; corner++) {
    if (!isAtPlace(scene.triangles[corner])) continue;
    const firstCorner = corner - (corner % 3);
    const [a, b, c] = [0, 1, 2].map((k) => pointAt(scene.points, scene.triangles[firstCorner + k]));
    const normal = cross(subtract(b, a), subtract(c, a));
    sum = addScaled(sum, dot(sum, normal) < 0 ? -1 : 1, normal); // Triangles may be wound either way.
  }
  // A vertex with no triangles is seen from outside the mesh, or from the first view if it is in the middle.
  if (!dot(sum, sum)) return normalize(addScaled(data.toward, 20, place));
  return normalize(scale(sum, dot(sum, place) < 0 ? -1 : 1));
}

// Return how far, up to `limit`, a camera can back away from `place` before the mesh comes between.
function clearDistance(place, toward, limit) {
  let distance = limit;
  for (let index = 0; index < scene.points.length / 3; index++) {
    const offset = subtract(pointAt(scene.points, index), place);
    const ahead = dot(offset, toward);
    const isInNarrowCone = ahead > 1e-4 && dot(offset, offset) < 1.1 * ahead ** 2;
    if (isInNarrowCone) distance = Math.min(distance, 0.9 * ahead);
  }
  return distance;
}

// Return the direction toward a close-up's camera, and its distance.
// `clearDirection`, if it is given, is one from which the place is known to be in sight.
function frameCloseUp({ star, shownAt }, clearDirection) {
  if (star) {
    const radius = boundingRadius(star.points, shownAt) || 0.01;
    return { toward: data.toward, distance: 3.4 * narrowness() * radius };
  }
  // The finer the mesh, the closer the camera comes.
  const distance = narrowness() * clamp(16 / Math.sqrt(scene.points.length / 3), 0.04, 0.7);
  if (clearDirection || scene.isFlat) return { toward: clearDirection ?? data.toward, distance };

  const outward = outwardNormalAt(shownAt);
  const inward = scale(outward, -1);
  const fromOutside = { toward: outward, distance: clearDistance(shownAt, outward, distance) };
  const fromInside = { toward: inward, distance: clearDistance(shownAt, inward, distance) };
  return fromInside.distance > 2 * fromOutside.distance ? fromInside : fromOutside;
}

// Return the factor by which the mesh is enlarged, to keep the camera at NEAREST_DISTANCE or more.
const magnification = () => (state.focus ? Math.max(1, NEAREST_DISTANCE / state.focus.distance) : 1);

// Return Plotly's camera for the close-up, or for the whole mesh, before the user has moved it.
function initialCamera() {
  const whole = { shownAt: ORIGIN, toward: data.toward, distance: narrowness() * scene.distance };
  const { shownAt: center, toward, distance } = state.focus ?? whole;
  const eye = addScaled(center, distance, toward);
  const zoom = magnification();
  const isVertical = Math.abs(toward[1]) >= 0.999;
  const up = state.focus?.up ?? (isVertical ? [0, 0, -1] : [0, 1, 0]);
  return { center: toXyz(scale(center, zoom)), eye: toXyz(scale(eye, zoom)), up: toXyz(up) };
}

// The public layout lags behind a drag or the wheel, so it is only the fallback.
const currentCamera = () => view._fullLayout?.scene?._scene?.getCamera?.() ?? view.layout.scene.camera;

// Return the camera's place, what it looks at, its three unit axes, and its distance.
function cameraFrame() {
  const camera = currentCamera();
  const eye = fromXyz(camera.eye);
  const center = fromXyz(camera.center);
  const offset = subtract(eye, center);
  const back = normalize(offset);
  const right = normalize(cross(fromXyz(camera.up), back));
  return { eye, center, back, right, up: cross(back, right), distance: Math.hypot(...offset) };
}

// Return a function from a point's coordinates to its column and row in the view, and its depth.
function makeProjection() {
  const { eye, back, right, up } = cameraFrame();
  const zoom = magnification();
  const { clientWidth: width, clientHeight: height } = view;
  return (x, y, z) => {
    const offset = [zoom * x - eye[0], zoom * y - eye[1], zoom * z - eye[2]];
    const depth = -dot(offset, back);
    const pixelsPerUnit = (FOCAL_LENGTH * height) / 2 / depth;
    const column = width / 2 + pixelsPerUnit * dot(offset, right);
    const row = height / 2 - pixelsPerUnit * dot(offset, up);
    return [column, row, depth];
  };
}

const moveCamera = (center, eye, up) =>
  Plotly.relayout(view, { "scene.camera": { center: toXyz(center), eye: toXyz(eye), up: toXyz(up) } });

// Return the nearest distance to this one at which the mesh is neither clipped nor a speck.
function distanceInRange(distance) {
  return clamp(distance, CLOSEST_ZOOM, FARTHEST_ZOOM * narrowness() * scene.distance * magnification());
}

// Bring back a camera that a drag or the wheel has taken too near, too far, or out of a graph's plane.
function keepCameraInRange() {
  const { center, back, up, distance } = cameraFrame();
  const isTurned = data.isGraph && back[2] < 0.9999;
  const allowed = distanceInRange(distance);
  if (isTurned) moveCamera(center, addScaled(center, allowed, data.toward), [0, 1, 0]);
  else if (Math.abs(allowed / distance - 1) > 0.01) moveCamera(center, addScaled(center, allowed, back), up);
}

// Turn the mesh to the right and upward, in radians, and multiply the camera's distance by a factor.
// A graph slides instead.
function orbit({ rightward = 0, upward = 0, distanceFactor = 1 }) {
  const { center, back, right, up, distance } = cameraFrame();
  const newDistance = distanceInRange(distanceFactor * distance);
  if (data.isGraph) {
    const step = distance / 4;
    const newCenter = addScaled(addScaled(center, -step * rightward, right), -step * upward, up);
    return moveCamera(newCenter, addScaled(newCenter, newDistance, back), up);
  }
  const turned = addScaled(back, -Math.tan(rightward), right);
  const newBack = normalize(addScaled(turned, -Math.tan(upward), up));
  const newUp = normalize(addScaled(up, -dot(up, newBack), newBack));
  return moveCamera(center, addScaled(center, newDistance, newBack), newUp);
}

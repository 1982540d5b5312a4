// Numbers on the busiest vertices that are in sight, each in a place of its own. They are drawn in an SVG
// layer over the view, and their lengths are in pixels.

const MARK_RADIUS = 10;
const SETTLING_TIME = 120; // Milliseconds of stillness, before the costly search for what hides them.

// A mark is tried at places on a few rings around its vertex.
const NUM_RINGS = 3;
const RING_SPACING = 24;
const PLACES_PER_RING = 12;

const marks = { inSight: [], timer: 0 };

function appendSvg(parent, tag, attributes) {
  const element = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const name in attributes) element.setAttribute(name, attributes[name]);
  return element;
}

// Set `marks.inSight` to the busy vertices that no surface hides.
function findMarksInSight() {
  const project = makeProjection();
  const pick = makePicker(view.data.filter(isSurface));
  marks.inSight = data.busiest.filter((vertex) => {
    if (vertex === state.focus) return true;
    if (state.focus?.star) return false;
    if (!vertex.isDrawn && !isSeeThrough()) return false;
    const [x, y, depth] = project(...vertex.shownAt);
    const hit = pick(x, y);
    const isHidden = hit !== null && hit.depth < 0.995 * depth; // Its own triangles must not hide it.
    return !isHidden;
  });
}

// Return the first place around (x, y) that is clear of the `taken` ones and of the border, or else the clearest.
function findClearPlace(x, y, taken, innerRadius) {
  function clearanceAt([column, row]) {
    const enough = 2.4 * MARK_RADIUS;
    const toBorder = Math.min(column, row, view.clientWidth - column, view.clientHeight - row);
    const toOthers = taken.map(([otherColumn, otherRow]) => Math.hypot(otherColumn - column, otherRow - row));
    return Math.min(enough, 2 * toBorder, ...toOthers);
  }
  const places = Array.from(range(NUM_RINGS * PLACES_PER_RING), (k) => {
    const radius = innerRadius + RING_SPACING * Math.floor(k / PLACES_PER_RING);
    const angle = (2 * k * Math.PI) / PLACES_PER_RING - 1; // The first is above and to the right.
    return [x + radius * Math.cos(angle), y + radius * Math.sin(angle)];
  });
  return places.reduce((best, place) => (clearanceAt(place) > clearanceAt(best) ? place : best));
}

// Draw each mark: a dot on its vertex, a line from there, and its number in a circle.
function drawMarks() {
  const project = makeProjection();
  const anchors = [];
  for (const vertex of marks.inSight) {
    const [x, y, depth] = project(...vertex.shownAt);
    const isInView = depth > 0 && x >= 0 && y >= 0 && x <= view.clientWidth && y <= view.clientHeight;
    if (isInView) anchors.push({ vertex, x, y });
  }
  const taken = anchors.map(({ x, y }) => [x, y]);

  const layer = byId("marks") ?? appendSvg(view, "svg", { id: "marks", "aria-hidden": true });
  layer.replaceChildren();
  for (const { vertex, x, y } of anchors) {
    const isChosen = vertex === state.focus;
    const [column, row] = findClearPlace(x, y, taken, isChosen ? 48 : 30);
    taken.push([column, row]);
    const mark = appendSvg(layer, "g", { class: isChosen ? "annotation chosen" : "annotation" });
    appendSvg(mark, "line", { x1: x, y1: y, x2: column, y2: row });
    appendSvg(mark, "circle", { cx: x, cy: y, r: isChosen ? 5 : 2.5 });
    appendSvg(mark, "circle", { cx: column, cy: row, r: isChosen ? MARK_RADIUS + 3 : MARK_RADIUS });
    appendSvg(mark, "text", { x: column, y: row, class: "annotation-text" }).textContent = vertex.rank + 1;
  }
}

function refreshMarks() {
  findMarksInSight();
  drawMarks();
}

// Move the marks with the camera. It glides on after Plotly's last event, so it is watched frame by frame.
function followCamera(lastPose) {
  const pose = JSON.stringify([currentCamera(), view.clientWidth, view.clientHeight]);
  if (lastPose && pose !== lastPose) {
    if (!pendingDrawings) keepCameraInRange();
    drawMarks();
    clearTimeout(marks.timer);
    marks.timer = setTimeout(refreshMarks, SETTLING_TIME);
  }
  requestAnimationFrame(() => followCamera(pose));
}

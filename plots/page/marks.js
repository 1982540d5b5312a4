// Numbers on the busiest vertices that are in sight, each in a place of its own.

const MARK_RADIUS = 10;
const SETTLING = 120; // Milliseconds of stillness, before the costly search for what hides them.

const marks = { inSight: [], timer: 0 };

function drawnIn(parent, tag, attributes) {
  const element = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const name in attributes) element.setAttribute(name, attributes[name]);
  return element;
}

function findMarksInSight() {
  const project = projection();
  const pick = pickerOf(view.data.filter((trace) => trace.i));
  marks.inSight = data.busiest.filter((vertex) => {
    if (vertex === state.focus) return true;
    if (state.focus?.star || !(vertex.isDrawn || isSeeThrough())) return false;
    const [x, y, depth] = project(...vertex.shownAt);
    return !(pick(x, y)?.depth < 0.995 * depth);
  });
}

// The first place around a point that is clear of those taken, or else the clearest.
function clearPlace([x, y], taken, least) {
  const gapAt = ([column, row]) =>
    Math.min(
      2.4 * MARK_RADIUS,
      2 * Math.min(column, row, view.clientWidth - column, view.clientHeight - row),
      ...taken.map((other) => Math.hypot(other[0] - column, other[1] - row)),
    );
  const places = Array.from(upTo(36), (k) => {
    const [radius, angle] = [least + 24 * Math.floor(k / 12), (k * Math.PI) / 6 - 1];
    return [x + radius * Math.cos(angle), y + radius * Math.sin(angle)];
  });
  return places.reduce((best, place) => (gapAt(place) > gapAt(best) ? place : best));
}

function drawMarks() {
  const project = projection();
  const layer = byId("marks") ?? drawnIn(view, "svg", { id: "marks", "aria-hidden": true });
  const anchors = marks.inSight
    .map((vertex) => [vertex, project(...vertex.shownAt)])
    .filter(([, [x, y, depth]]) => depth > 0 && x >= 0 && y >= 0 && x <= view.clientWidth && y <= view.clientHeight);
  const taken = anchors.map(([, pixel]) => pixel);
  layer.replaceChildren();
  for (const [vertex, [x, y]] of anchors) {
    const isChosen = vertex === state.focus;
    const [column, row] = clearPlace([x, y], taken, isChosen ? 48 : 30);
    const mark = drawnIn(layer, "g", { class: isChosen ? "annotation chosen" : "annotation" });
    taken.push([column, row]);
    drawnIn(mark, "line", { x1: x, y1: y, x2: column, y2: row });
    drawnIn(mark, "circle", { cx: x, cy: y, r: isChosen ? 5 : 2.5 });
    drawnIn(mark, "circle", { cx: column, cy: row, r: MARK_RADIUS + 3 * isChosen });
    drawnIn(mark, "text", { x: column, y: row, class: "annotation-text" }).textContent = vertex.rank + 1;
  }
}

function refreshMarks() {
  findMarksInSight();
  drawMarks();
}

// The camera glides on after Plotly's last event, so it is watched frame by frame.
function followCamera(last) {
  const now = JSON.stringify([currentCamera(), view.clientWidth, view.clientHeight]);
  if (last && now !== last) {
    drawMarks();
    clearTimeout(marks.timer);
    marks.timer = setTimeout(refreshMarks, SETTLING);
  }
  requestAnimationFrame(() => followCamera(now));
}

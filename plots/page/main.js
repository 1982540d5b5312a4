// Showing what is chosen.

let lastDrawing = Promise.resolve();
let drawingsLeft = 0;

function layout(moveCamera) {
  const axis = () => ({ visible: false, range: [-0.55, 0.55], showspikes: false });
  return {
    margin: { l: 0, r: 0, t: 0, b: 0 },
    showlegend: false,
    scene: {
      xaxis: axis(),
      yaxis: axis(),
      zaxis: axis(),
      aspectmode: "manual",
      aspectratio: xyz(Array(3).fill(1.1 * magnification())),
      dragmode: "orbit",
      camera: moveCamera ? firstCamera() : currentCamera(),
    },
  };
}

function statusText() {
  const { group, focus } = state;
  if (group !== null) return `${groupName(group)} alone. Click the view, or its row, to see all.`;
  if (focus?.count)
    return `Vertex ${focus.vertex} and its ${formatted(focus.count)} ${data.counted}. Choose it again to go back.`;
  return "Drag or use the arrow keys to rotate; scroll, + or − to zoom. Click a group to isolate it, shift-click for a close-up.";
}

function noteText() {
  if (state.focus?.star) {
    return scene.triangles.length
      ? "The rest is ghosted, and any faces or cells are drawn apart."
      : "The rest is hidden.";
  }
  if (isSeeThrough()) return `Each dot is one of the group's ${data.of}, buried or not. ${data.sampled}`;
  const detail = state.focus
    ? "Only the nearest triangles are drawn."
    : "At this size each triangle takes one of its colors; a close-up is exact.";
  return `${data.note} ${tooFineToSplit() ? detail : ""}`;
}

async function draw(moveCamera) {
  await new Promise((resolve) => setTimeout(resolve, 20)); // Lets the page show that it is busy.
  byId("status").textContent = statusText();
  byId("note").textContent = noteText();
  const drawn = traces();
  const size = { width: view.clientWidth, height: view.clientHeight };
  await Plotly.react(
    view,
    drawn.length ? drawn : [{ type: "scatter3d" }],
    { ...layout(moveCamera), ...size },
    { displayModeBar: false },
  );
  await new Promise((resolve) => setTimeout(resolve, 40)); // Plotly's camera arrives a frame late.
  refreshMarks();
}

// Drawings take turns, so that a quick second click can't overtake the first.
async function show(changes) {
  Object.assign(state, changes);
  markChosenRows();
  view.ariaBusy = Boolean(++drawingsLeft);
  await (lastDrawing = lastDrawing.then(() => draw("focus" in changes)));
  view.ariaBusy = Boolean(--drawingsLeft);
}

function showFromTable(changes) {
  view.parentElement.scrollIntoView({ block: "nearest" });
  return show(changes);
}

const toggleGroup = (group) => showFromTable({ group: group === state.group ? null : group });
const toggleFocus = (busy) =>
  showFromTable({ group: null, focus: busy === state.focus ? null : Object.assign(busy, framing(busy)) });
const reset = () => showFromTable({ group: null, focus: null });

function fitView() {
  const size = { width: view.clientWidth, height: view.clientHeight };
  if (size.width !== view.layout.width || size.height !== view.layout.height)
    Plotly.relayout(view, { ...size, "scene.camera": currentCamera() });
}

async function start() {
  fillTables();
  await unpackScene();
  measureScene();
  await show({ focus: null });
  byId("reset").onclick = reset;
  listenToView();
  followCamera();
  new ResizeObserver(fitView).observe(view);
}

start().catch((error) => {
  byId("status").textContent = `The mesh could not be drawn: ${error.message}`;
  throw error;
});

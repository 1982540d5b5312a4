// Drawing what the user has chosen, and starting the page.

// The tables can be used at once, and whatever needs the mesh waits for this.
const sceneIsReady = unpackScene().then(measureScene);

let lastDrawing = sceneIsReady;
let pendingDrawings = 0;

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const viewSize = () => ({ width: view.clientWidth, height: view.clientHeight });

// Return Plotly's layout: a cube with no axes, a little larger than the mesh.
function plotLayout(resetCamera) {
  const hiddenAxis = () => ({ visible: false, range: [-0.55, 0.55], showspikes: false });
  const side = 1.1 * magnification();
  return {
    ...viewSize(),
    margin: { l: 0, r: 0, t: 0, b: 0 },
    showlegend: false,
    scene: {
      xaxis: hiddenAxis(),
      yaxis: hiddenAxis(),
      zaxis: hiddenAxis(),
      aspectmode: "manual",
      aspectratio: { x: side, y: side, z: side },
      dragmode: data.isGraph ? "pan" : "orbit", // A graph lies in a plane, which has no other side to show.
      camera: resetCamera || !view.layout ? initialCamera() : currentCamera(),
    },
  };
}

// Return the line that says what is chosen, and what the user can do next.
function statusText() {
  const { group, focus } = state;
  if (group !== null) return `${groupName(group)} alone. Click the view, or its row, to see all.`;
  if (focus?.count) {
    return `Vertex ${focus.vertex} and its ${formatNumber(focus.count)} ${data.counted}. Choose it again to go back.`;
  }
  const verb = data.isGraph ? "pan" : "rotate";
  return `Drag or use the arrow keys to ${verb}; scroll, + or − to zoom. Click a group to isolate it, shift-click for a close-up.`;
}

// Return the line that says what the view leaves out or simplifies.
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
  return `${data.note} ${isTooFineToSplit() ? detail : ""}`;
}

async function draw(resetCamera) {
  await sleep(20); // This lets the page show that it is busy.
  byId("status").textContent = statusText();
  byId("note").textContent = noteText();
  const traces = currentTraces();
  if (!traces.length) traces.push({ type: "scatter3d" }); // Plotly makes no 3-D scene without a trace.
  await Plotly.react(view, traces, plotLayout(resetCamera), { displayModeBar: false });
  await sleep(40); // Plotly's camera arrives a frame late.
  refreshMarks();
}

// Apply `changes` to the state, and draw it. The camera is reset if they name a focus, even a null one.
// Drawings take turns, so that a quick second click can't overtake the first.
async function show(changes) {
  Object.assign(state, changes);
  markChosenRows();
  pendingDrawings++;
  view.ariaBusy = true;
  lastDrawing = lastDrawing.then(() => draw("focus" in changes));
  await lastDrawing;
  pendingDrawings--;
  view.ariaBusy = pendingDrawings > 0;
}

// A view that is in sight stays where it is, so that the row under the pointer does too.
function scrollToViewAndShow(changes) {
  const { top, bottom } = view.parentElement.getBoundingClientRect();
  if (top < -1 || bottom > window.innerHeight + 1) view.parentElement.scrollIntoView({ block: "nearest" });
  return show(changes);
}

function toggleGroup(group) {
  return scrollToViewAndShow({ group: group === state.group ? null : group });
}

// Go to the close-up of an entry of `data.busiest`, or back from it.
async function toggleFocus(busyVertex) {
  await sceneIsReady;
  if (busyVertex === state.focus) return reset();
  Object.assign(busyVertex, frameCloseUp(busyVertex));
  return scrollToViewAndShow({ group: null, focus: busyVertex });
}

function reset() {
  return scrollToViewAndShow({ group: null, focus: null });
}

// Give the plot the size of its element, and leave the camera where it is.
function fitView() {
  const size = viewSize();
  if (size.width !== view.layout.width || size.height !== view.layout.height) {
    Plotly.relayout(view, { ...size, "scene.camera": currentCamera() });
  }
}

async function start() {
  fillTables();
  byId("reset").onclick = reset;
  document.addEventListener("keydown", resetOnEscape);
  await show({ focus: null });
  listenToView();
  followCamera();
  new ResizeObserver(fitView).observe(view);
}

start().catch((error) => {
  byId("status").textContent = `The mesh could not be drawn: ${error.message}`;
  throw error;
});

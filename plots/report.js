// The report's behavior. Users' text reaches the page through textContent only, and never reaches
// Plotly, which would read markup in it.
"use strict";

const MOST_SPLIT = 75000; // Triangles that can each be cut into sixths without slowing the view.
const CLOSE_UP = 20000;
const ROWS_AT_ONCE = 500;

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const view = byId("view");
const scene = {};
const state = { group: null, focus: null };

const GRAY = data.shades.length - 1;
const shadeNumber = (group) => (group < 0 ? GRAY : group % GRAY);
const shade = (group) => data.shades[shadeNumber(group)];
const shown = (group) => (state.group === null || group === state.group ? group : -1);
const formatted = (number) => number.toLocaleString("en-US", { maximumSignificantDigits: 10 });
const xyz = ([x, y, z]) => ({ x, y, z });
const upTo = (count) => new Int32Array(count).map((_, index) => index);

async function unpacked(text, ArrayType) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length).map((_, index) => characters.charCodeAt(index));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new ArrayType(await new Response(stream).arrayBuffer());
}

function columns(rows, names) {
  const column = (at) => new rows.constructor(rows.length / 3).map((_, row) => rows[3 * row + at]);
  return Object.fromEntries([...names].map((name, at) => [name, column(at)]));
}

// Index -1 gives a gap in a line.
function positions(points, indices) {
  const along = (axis) => Float32Array.from(indices, (index) => (index < 0 ? NaN : points[3 * index + axis]));
  return xyz([0, 1, 2].map(along));
}

function surface(points, triangles, style) {
  return {
    type: "mesh3d",
    ...columns(points, "xyz"),
    ...columns(triangles, "ijk"),
    flatshading: true,
    // Plotly's default epsilons would give small triangles no normal.
    lighting: { ambient: 0.6, diffuse: 0.5, specular: 0, fresnel: 0, facenormalsepsilon: 0, vertexnormalsepsilon: 0 },
    lightposition: { x: -2e4, y: 4e4, z: 1e5 },
    ...style,
  };
}

function paintedSurface(points, triangles, groups) {
  return surface(points, triangles, {
    intensity: Float32Array.from(groups, (group) => shadeNumber(shown(group))),
    intensitymode: "cell",
    colorscale: data.shades.map((color, index) => [index / GRAY, color]),
    cmin: -0.5, // Each number then falls on the middle of its entry in the color table.
    cmax: GRAY + 0.5,
    showscale: false,
    hoverinfo: "none",
    meta: { groupAt: (triangle) => groups[triangle] },
  });
}

function ghost(triangles) {
  return surface(scene.points, triangles, { color: "#b0b0b0", opacity: 0.12, hoverinfo: "skip" });
}

// The chosen triangles, each cut along its medians, in the order of the scene's patches.
function inSixths(chosen) {
  const points = new Float32Array(21 * chosen.length);
  const triangles = new Int32Array(18 * chosen.length);
  const groups = new Int32Array(6 * chosen.length);
  chosen.forEach((triangle, at) => {
    const [corners, midpoints, center] = [7 * at, 7 * at + 3, 7 * at + 6];
    for (let c = 0; c < 3; c++) {
      const last = (c + 2) % 3;
      for (let axis = 0; axis < 3; axis++) {
        const value = scene.points[3 * scene.triangles[3 * triangle + c] + axis];
        points[3 * (corners + c) + axis] = value;
        points[3 * (midpoints + c) + axis] += value / 2;
        points[3 * (midpoints + last) + axis] += value / 2;
        points[3 * center + axis] += value / 3;
      }
      triangles.set([corners + c, midpoints + c, center, corners + c, center, midpoints + last], 18 * at + 6 * c);
    }
    groups.set(scene.patches.subarray(6 * triangle, 6 * triangle + 6), 6 * at);
  });
  return paintedSurface(points, triangles, groups);
}

function trianglesNear([x, y, z]) {
  const distances = new Float32Array(scene.triangles.length / 3).map((_, triangle) => {
    const at = 3 * scene.triangles[3 * triangle];
    return (scene.points[at] - x) ** 2 + (scene.points[at + 1] - y) ** 2 + (scene.points[at + 2] - z) ** 2;
  });
  const limit = distances.slice().sort()[CLOSE_UP];
  return upTo(distances.length).filter((triangle) => distances[triangle] <= limit).subarray(0, MOST_SPLIT);
}

const hasSixths = () => scene.patches.length > scene.triangles.length;
const tooFineToSplit = () => hasSixths() && scene.triangles.length > 3 * MOST_SPLIT;

function skin() {
  const all = upTo(scene.triangles.length / 3);
  if (!hasSixths()) return paintedSurface(scene.points, scene.triangles, scene.patches);
  if (!tooFineToSplit()) return inSixths(all);
  if (state.focus) return inSixths(trianglesNear(state.focus));
  // A scattered choice, since a regular one would leave out some groups of a regular mesh.
  const groups = all.map((triangle) => scene.patches[6 * triangle + ((Math.imul(triangle, 2654435761) >>> 8) % 6)]);
  return paintedSurface(scene.points, scene.triangles, groups);
}

function lines() {
  const colored = scene.lineGroups.some((group) => group >= 0);
  const chosen = Array.from(upTo(scene.lineGroups.length)).filter(
    (line) => scene.lineGroups[line] === shown(scene.lineGroups[line]),
  );
  const groups = chosen.flatMap((line) => Array(3).fill(scene.lineGroups[line]));
  return {
    type: "scatter3d",
    mode: "lines",
    ...positions(scene.points, chosen.flatMap((line) => [scene.lines[2 * line], scene.lines[2 * line + 1], -1])),
    line: colored ? { color: groups.map(shade), width: chosen.length < 3000 ? 5 : 2 } : { color: "#ccc", width: 1 },
    hoverinfo: colored ? "none" : "skip",
    meta: { groupAt: (point) => groups[point] },
  };
}

function dots(points, indices, groups) {
  const size = Math.max(2, Math.min(11, 170 / Math.sqrt(indices.length)));
  const { x, y, z } = positions(points, indices);
  // In a graph's plane, lines would cut through dots, and gray dots through colored ones.
  const lift = (dot) => (data.toward[2] < 1 ? 0 : shown(groups[dot]) < 0 ? 0.002 : 0.004);
  return {
    type: "scatter3d",
    mode: "markers",
    ...xyz([x, y, z.map((value, dot) => value + lift(dot))]),
    marker: {
      color: Array.from(groups, (group) => shade(shown(group))),
      size: Array.from(groups, (group) => (shown(group) < 0 ? size : 2 * size)),
      symbol: size > 2 ? "circle" : "square", // A circle takes many triangles.
      opacity: 1,
      line: { width: 0 },
    },
    hoverinfo: "none",
    meta: { groupAt: (dot) => groups[dot] },
  };
}

function traces() {
  if (state.group !== null && scene.inside.length) {
    const members = upTo(scene.insideGroups.length).filter((item) => scene.insideGroups[item] === state.group);
    const cloud = dots(scene.inside, members, members.map(() => state.group));
    return [cloud, ghost(Int32Array.from([...scene.triangles, ...scene.removed]))];
  }
  return [
    scene.triangles.length && skin(),
    scene.lines.length && lines(),
    scene.dots.length && dots(scene.points, scene.dots, scene.dotGroups),
  ].filter(Boolean);
}

function camera() {
  const center = state.focus ?? [0, 0, 0];
  const closeUp = Math.max(0.04, Math.min(0.7, 30 / Math.sqrt(scene.points.length / 3)));
  // A close-up looks from outside, toward the middle, unless the mesh is flat in that direction.
  const outward = center.map((value, axis) => (scene.isFlat ? 0 : 20 * value) + data.toward[axis]);
  const scale = (state.focus ? closeUp : scene.distance) / (Math.hypot(...outward) || 1);
  const eye = center.map((value, axis) => value + scale * outward[axis]);
  return { center: xyz(center), eye: xyz(eye), up: xyz([0, 1, 0]) };
}

// The public layout lags one notch of the wheel behind, so it is only the fallback.
const currentCamera = () => view._fullLayout?.scene?._scene?.getCamera?.() ?? view.layout.scene.camera;

function layout(moveCamera) {
  const axis = () => ({ visible: false, range: [-0.55, 0.55], showspikes: false });
  const marks = data.busiest.map((row, rank) => ({
    ...xyz(row.shownAt),
    text: String(rank + 1),
    ax: 36 * Math.cos(2.4 * rank), // Busy vertices often lie together, so their marks fan out.
    ay: 36 * Math.sin(2.4 * rank),
    arrowhead: 6,
    arrowwidth: 1.5,
    arrowcolor: "black",
    bgcolor: "white",
    bordercolor: "black",
  }));
  return {
    margin: { l: 0, r: 0, t: 0, b: 0 },
    showlegend: false,
    scene: {
      xaxis: axis(),
      yaxis: axis(),
      zaxis: axis(),
      aspectmode: "manual",
      aspectratio: xyz([1.1, 1.1, 1.1]),
      dragmode: "orbit",
      camera: moveCamera ? camera() : currentCamera(),
      annotations: marks,
    },
  };
}

async function show(changes) {
  Object.assign(state, changes);
  view.setAttribute("aria-busy", "true");
  byId("status").textContent = "Drawing…";
  for (const button of byId("groups").querySelectorAll("button")) {
    button.setAttribute("aria-pressed", button.textContent === String(state.group));
  }
  byId("groups").rows[changes.group]?.scrollIntoView({ block: "nearest" });
  await new Promise((resolve) => setTimeout(resolve, 20)); // Lets the page show that it is busy.
  const drawn = traces();
  const config = { displayModeBar: false, responsive: true };
  await Plotly.react(view, drawn.length ? drawn : [{ type: "scatter3d" }], layout("focus" in changes), config);
  byId("status").textContent =
    state.group === null
      ? "Drag to rotate, scroll to zoom, click a group to isolate it, shift-click for a close-up."
      : `Color ${state.group} alone. Click it again to see all.`;
  const detail = state.focus
    ? "Only the nearest triangles are drawn."
    : "At this size each triangle takes one of its colors; a close-up is exact.";
  byId("note").textContent = `${data.note} ${tooFineToSplit() ? detail : ""}`;
  view.setAttribute("aria-busy", "false");
}

const toggle = (group) => show({ group: group === state.group || group < 0 ? null : group });

function added(parent, tag, properties) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

// The button is for the keyboard; its click reaches the row.
function addedRow(table, name, onclick) {
  const row = added(table, "tr", { onclick });
  added(added(row, "td"), "button", { textContent: name });
  return row;
}

function listMoreGroups() {
  const table = byId("groups");
  const count = Math.max(data.before.length, data.after.length);
  const largest = [...data.before, ...data.after].reduce((a, b) => Math.max(a, b), 0) || 1;
  const first = table.rows.length;
  for (let group = first; group < Math.min(first + ROWS_AT_ONCE, count); group++) {
    const row = addedRow(table, group, () => toggle(group));
    for (const load of [data.before[group] ?? 0, data.after[group] ?? 0]) {
      added(row, "td", { className: "size", textContent: formatted(load) });
      const bar = added(added(row, "td", { className: "track" }), "div", { className: "bar" });
      Object.assign(bar.style, { width: `${(100 * load) / largest}%`, background: shade(group) });
    }
  }
  byId("more").hidden = table.rows.length === count;
}

function listBusiest() {
  data.busiest.forEach(({ vertex, label, count, position, shownAt }, rank) => {
    const row = addedRow(byId("busiest"), rank + 1, () => show({ focus: shownAt }));
    added(row, "td", { textContent: vertex });
    if (label !== null) added(row, "td", { className: "label", textContent: label });
    added(row, "td", { textContent: formatted(count) });
    if (position !== null) added(row, "td", { textContent: position });
  });
  for (const column of ["label", "position"]) byId(column).hidden = data.busiest.every((row) => row[column] === null);
}

// Plotly's own click event also fires during a drag, so a click is a release where the press was.
function listenToView() {
  let [hovered, pressed] = [null, null];
  view.on("plotly_hover", (event) => (hovered = event.points[0]));
  view.on("plotly_unhover", () => (hovered = null));
  view.addEventListener("pointerdown", (event) => (pressed = { event, point: hovered }), true);
  view.addEventListener("pointerup", (event) => {
    const point = pressed?.point;
    if (!point || event.button !== 0 || Math.hypot(event.x - pressed.event.x, event.y - pressed.event.y) > 3) return;
    if (event.shiftKey) show({ focus: [point.x, point.y, point.z] });
    else toggle(point.data.meta.groupAt(point.pointNumber));
  });
}

function measureScene() {
  const [reach, points] = [[0, 0, 0], scene.points];
  let radius = 0.1;
  for (let at = 0; at < points.length; at += 3) {
    for (let axis = 0; axis < 3; axis++) reach[axis] = Math.max(reach[axis], Math.abs(points[at + axis]));
    radius = Math.max(radius, Math.sqrt(points[at] ** 2 + points[at + 1] ** 2 + points[at + 2] ** 2));
  }
  scene.isFlat = Math.min(...reach) < 0.03;
  scene.distance = (scene.isFlat ? 1.5 : 2.7 * radius) * Math.max(1, view.clientHeight / view.clientWidth);
}

async function start() {
  listMoreGroups();
  listBusiest();
  byId("more").onclick = listMoreGroups;
  byId("reset").onclick = () => show({ group: null, focus: null });
  for (const [arrays, ArrayType] of [[data.floats, Float32Array], [data.integers, Int32Array]]) {
    for (const name in arrays) scene[name] = await unpacked(arrays[name], ArrayType);
  }
  measureScene();
  await show({ focus: null });
  listenToView();
}

start().catch((error) => {
  byId("status").textContent = `The mesh could not be drawn: ${error.message}`;
  throw error;
});

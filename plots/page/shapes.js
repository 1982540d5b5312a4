// Plotly's traces for what is chosen. Each one that can be picked has its items' groups in `meta`.

const MOST_SPLIT = 75000; // Triangles that can each be cut into sixths without slowing the view.
const CLOSE_UP = 20000;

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
  return upTo(distances.length)
    .filter((triangle) => distances[triangle] <= limit)
    .subarray(0, MOST_SPLIT);
}

const hasSixths = () => scene.patches.length > scene.triangles.length;
const tooFineToSplit = () => hasSixths() && scene.triangles.length > 3 * MOST_SPLIT;

function skin() {
  const all = upTo(scene.triangles.length / 3);
  if (!hasSixths()) return paintedSurface(scene.points, scene.triangles, scene.patches);
  if (!tooFineToSplit()) return inSixths(all);
  if (state.focus) return inSixths(trianglesNear(state.focus.shownAt));
  // A scattered choice, since a regular one would leave out some groups of a regular mesh.
  const groups = all.map((triangle) => scene.patches[6 * triangle + ((Math.imul(triangle, 2654435761) >>> 8) % 6)]);
  return paintedSurface(scene.points, scene.triangles, groups);
}

function lines({ points, lines: ends, lineGroups }) {
  const colored = lineGroups.some((group) => group >= 0);
  const chosen = Array.from(upTo(lineGroups.length)).filter((line) => lineGroups[line] === shown(lineGroups[line]));
  const groups = chosen.flatMap((line) => Array(3).fill(lineGroups[line]));
  const plain = state.focus?.star ? { color: "#777", width: 2 } : { color: "#ccc", width: 1 };
  return {
    type: "scatter3d",
    mode: "lines",
    ...positions(
      points,
      chosen.flatMap((line) => [ends[2 * line], ends[2 * line + 1], -1]),
    ),
    line: colored ? { color: groups.map(shade), width: chosen.length < 3000 ? 5 : 2 } : plain,
    hoverinfo: "none",
    meta: colored && { groupAt: (point) => groups[point] },
  };
}

function dots(points, indices, groups) {
  const size = Math.max(2, Math.min(11, 170 / Math.sqrt(indices.length)));
  const { x, y, z } = positions(points, indices);
  // In a graph's plane, lines would cut through dots, and gray dots through colored ones.
  const lift = (at) => (data.toward[2] < 1 ? 0 : shown(groups[at]) < 0 ? 0.002 : 0.004);
  return {
    type: "scatter3d",
    mode: "markers",
    ...xyz([x, y, z.map((value, at) => value + lift(at))]),
    marker: {
      color: Array.from(groups, (group) => shade(shown(group))),
      size: Array.from(groups, (group) => (shown(group) < 0 ? size : 2 * size)),
      symbol: size > 2 ? "circle" : "square", // A circle takes many triangles.
      opacity: 1,
      line: { width: 0 },
    },
    hoverinfo: "none",
    meta: { groupAt: (at) => groups[at] },
  };
}

// A volume's isolated group, or a buried vertex, is shown through a ghost of the rest.
const isSeeThrough = () => Boolean(state.focus?.star) || (state.group !== null && scene.inside.length > 0);

function buriedGroup() {
  const members = upTo(scene.insideGroups.length).filter((item) => scene.insideGroups[item] === state.group);
  return dots(
    scene.inside,
    members,
    members.map(() => state.group),
  );
}

function shapesOf(part, surfaceOf) {
  return [
    part.triangles?.length && surfaceOf(),
    part.lines?.length && lines(part),
    part.dots?.length && dots(part.points, part.dots, part.dotGroups),
  ].filter(Boolean);
}

function traces() {
  if (!isSeeThrough()) return shapesOf(scene, skin);
  const star = state.focus?.star;
  const solid = star
    ? shapesOf(star, () => paintedSurface(star.points, star.triangles, star.patches))
    : [buriedGroup()];
  const rest = Int32Array.from([...scene.triangles, ...scene.removed]);
  return rest.length ? [...solid, ghost(rest)] : solid;
}

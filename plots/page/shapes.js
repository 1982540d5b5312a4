// Plotly's traces for what is chosen. Each one that can be picked has `meta.groupAt`, which gives the group
// of one of its triangles or points.

const MOST_SPLIT_TRIANGLES = 75000; // So many can each be cut into sixths without slowing the view.
const CLOSE_UP_TRIANGLES = 20000;

// Plotly draws one line through all of a trace's points, so each of ours is two ends and then a gap.
const POINTS_PER_LINE = 3;
const GAP = -1;

const isSurface = (trace) => trace.type === "mesh3d";

// Return the three columns of a flat array of rows.
function columnsOf(rows) {
  const ArrayType = rows.constructor;
  return [0, 1, 2].map((column) => new ArrayType(rows.length / 3).map((_, row) => rows[3 * row + column]));
}

// Return the arrays x, y and z of the points at `indices`. A GAP among those gives NaN.
function coordinatesOf(points, indices) {
  const along = (axis) => Float32Array.from(indices, (index) => (index === GAP ? NaN : points[3 * index + axis]));
  return { x: along(0), y: along(1), z: along(2) };
}

function surfaceTrace(points, triangles, style) {
  const [x, y, z] = columnsOf(points);
  const [i, j, k] = columnsOf(triangles);
  return {
    type: "mesh3d",
    x,
    y,
    z,
    i,
    j,
    k,
    flatshading: true,
    // Plotly's default epsilons would give small triangles no normal.
    lighting: { ambient: 0.6, diffuse: 0.5, specular: 0, fresnel: 0, facenormalsepsilon: 0, vertexnormalsepsilon: 0 },
    lightposition: { x: -2e4, y: 4e4, z: 1e5 },
    ...style,
  };
}

// Return a surface on which each triangle has the shade of its entry of `groups`.
function coloredSurfaceTrace(points, triangles, groups) {
  return surfaceTrace(points, triangles, {
    intensity: Float32Array.from(groups, (group) => shadeIndex(displayedGroup(group))),
    intensitymode: "cell",
    colorscale: data.shades.map((color, index) => [index / GRAY_SHADE, color]),
    cmin: -0.5, // Each number then falls on the middle of its entry in the color table.
    cmax: GRAY_SHADE + 0.5,
    showscale: false,
    hoverinfo: "none",
    meta: { groupAt: (triangle) => groups[triangle] },
  });
}

// Return a faint surface that can be seen through, and can't be picked.
function ghostTrace(triangles) {
  return surfaceTrace(scene.points, triangles, { color: "#b0b0b0", opacity: 0.12, hoverinfo: "skip" });
}

// Return a surface of the `chosen` triangles, each cut along its medians into the sixths of `scene.patches`.
function sixthsTrace(chosen) {
  // Each gets seven points of its own: its corners, the midpoint of the side after each, and its center.
  const points = new Float32Array(3 * 7 * chosen.length);
  const triangles = new Int32Array(3 * 6 * chosen.length);
  const groups = new Int32Array(6 * chosen.length);
  chosen.forEach((triangle, slot) => {
    const firstPoint = 7 * slot;
    const center = firstPoint + 6;
    for (let c = 0; c < 3; c++) {
      const corner = firstPoint + c;
      const nextMidpoint = firstPoint + 3 + c;
      const previousMidpoint = firstPoint + 3 + ((c + 2) % 3);
      for (let axis = 0; axis < 3; axis++) {
        const coordinate = scene.points[3 * scene.triangles[3 * triangle + c] + axis];
        points[3 * corner + axis] = coordinate;
        points[3 * nextMidpoint + axis] += coordinate / 2;
        points[3 * previousMidpoint + axis] += coordinate / 2;
        points[3 * center + axis] += coordinate / 3;
      }
      const firstSixth = 6 * slot + 2 * c;
      triangles.set([corner, nextMidpoint, center, corner, center, previousMidpoint], 3 * firstSixth);
    }
    groups.set(scene.patches.subarray(6 * triangle, 6 * triangle + 6), 6 * slot);
  });
  return coloredSurfaceTrace(points, triangles, groups);
}

// Return the indices of about CLOSE_UP_TRIANGLES triangles: those whose first corners are nearest to a place.
function trianglesNear([x, y, z]) {
  const squaredDistances = new Float32Array(scene.triangles.length / 3).map((_, triangle) => {
    const at = 3 * scene.triangles[3 * triangle];
    return (scene.points[at] - x) ** 2 + (scene.points[at + 1] - y) ** 2 + (scene.points[at + 2] - z) ** 2;
  });
  const limit = squaredDistances.slice().sort()[CLOSE_UP_TRIANGLES];
  return range(squaredDistances.length)
    .filter((triangle) => squaredDistances[triangle] <= limit)
    .subarray(0, MOST_SPLIT_TRIANGLES);
}

// A triangle has three entries in `scene.triangles`, and either one or six in `scene.patches`.
const hasSixths = () => scene.patches.length > scene.triangles.length;
const isTooFineToSplit = () => hasSixths() && scene.triangles.length > 3 * MOST_SPLIT_TRIANGLES;

// Return one of a triangle's sixths, by a hash. A regular choice would leave out some groups of a regular mesh.
const scatteredSixth = (triangle) => (Math.imul(triangle, 2654435761) >>> 8) % 6;

// Return the scene's surface, in as much detail as the view can take.
function sceneSurfaceTrace() {
  if (!hasSixths()) return coloredSurfaceTrace(scene.points, scene.triangles, scene.patches);
  const all = range(scene.triangles.length / 3);
  if (!isTooFineToSplit()) return sixthsTrace(all);
  if (state.focus) return sixthsTrace(trianglesNear(state.focus.shownAt));
  const groups = all.map((triangle) => scene.patches[6 * triangle + scatteredSixth(triangle)]);
  return coloredSurfaceTrace(scene.points, scene.triangles, groups);
}

// Return the lines of the scene or of a star. While a group is isolated, those of other groups are left out.
function linesTrace({ points, lines, lineGroups }) {
  const isShown = (line) => lineGroups[line] === displayedGroup(lineGroups[line]);
  const shown = Array.from(range(lineGroups.length)).filter(isShown);
  const indices = shown.flatMap((line) => [lines[2 * line], lines[2 * line + 1], GAP]);
  const trace = { type: "scatter3d", mode: "lines", ...coordinatesOf(points, indices), hoverinfo: "none" };

  const isColored = lineGroups.some((group) => group >= 0);
  if (!isColored) {
    return { ...trace, line: state.focus?.star ? { color: "#777", width: 2 } : { color: "#ccc", width: 1 } };
  }
  const pointGroups = shown.flatMap((line) => Array(POINTS_PER_LINE).fill(lineGroups[line]));
  return {
    ...trace,
    line: { color: pointGroups.map(shadeOf), width: shown.length < 3000 ? 5 : 2 },
    meta: { groupAt: (point) => pointGroups[point] },
  };
}

// Return dots at the points that `indices` name. Colored ones are twice as large as gray ones.
function dotsTrace(points, indices, groups) {
  const size = clamp(170 / Math.sqrt(indices.length), 2, 11);
  const isGray = (group) => displayedGroup(group) < 0;
  const { x, y, z } = coordinatesOf(points, indices);
  if (data.isGraph) {
    // In one plane, lines would cut through dots, and gray dots through colored ones.
    groups.forEach((group, index) => (z[index] += isGray(group) ? 0.002 : 0.004));
  }
  return {
    type: "scatter3d",
    mode: "markers",
    x,
    y,
    z,
    marker: {
      color: Array.from(groups, (group) => shadeOf(displayedGroup(group))),
      size: Array.from(groups, (group) => (isGray(group) ? size : 2 * size)),
      symbol: size > 2 ? "circle" : "square", // A circle takes many triangles.
      opacity: 1,
      line: { width: 0 },
    },
    hoverinfo: "none",
    meta: { groupAt: (point) => groups[point] },
  };
}

// A volume's isolated group, or a buried vertex, is shown through a ghost of the rest.
const isSeeThrough = () => Boolean(state.focus?.star) || (state.group !== null && scene.inside.length > 0);

// Return a dot at the center of each of a volume's items that is in the isolated group.
function buriedGroupTrace() {
  const members = range(scene.insideGroups.length).filter((item) => scene.insideGroups[item] === state.group);
  const groups = members.map(() => state.group);
  return dotsTrace(scene.inside, members, groups);
}

// Return a trace for each kind of shape that `shapes` has. It is the scene, or a star.
function tracesOf(shapes, makeSurfaceTrace) {
  const traces = [];
  if (shapes.triangles?.length) traces.push(makeSurfaceTrace());
  if (shapes.lines?.length) traces.push(linesTrace(shapes));
  if (shapes.dots?.length) traces.push(dotsTrace(shapes.points, shapes.dots, shapes.dotGroups));
  return traces;
}

// Return all the traces that the state calls for.
function currentTraces() {
  if (!isSeeThrough()) return tracesOf(scene, sceneSurfaceTrace);
  const star = state.focus?.star;
  const traces = star
    ? tracesOf(star, () => coloredSurfaceTrace(star.points, star.triangles, star.patches))
    : [buriedGroupTrace()];
  const ghostTriangles = Int32Array.from([...scene.triangles, ...scene.removed]);
  if (ghostTriangles.length) traces.push(ghostTrace(ghostTriangles));
  return traces;
}

// What lies under a pixel. Plotly's own picking needs a hovering mouse, and stops at a ghost.
//
// A hit has the `item` to ask the trace's `groupAt` about, one `point` of that item, and its `depth`.

const PICKING_RADIUS = 8; // Pixels, for a dot or a line.

// The offsets of a point's row and depth from its column, in an array of projected points.
const ROW = 1;
const DEPTH = 2;

// Return the column, row and depth of each of the trace's points, in one flat array.
function projectTrace(trace, project) {
  const projected = new Float32Array(3 * trace.x.length);
  for (let point = 0; point < trace.x.length; point++) {
    projected.set(project(trace.x[point], trace.y[point], trace.z[point]), 3 * point);
  }
  return projected;
}

// Yield a hit for each triangle that covers the pixel (x, y).
function* triangleHits({ i, j, k }, projected, x, y) {
  // This is twice the signed area of the triangle that two points make with the pixel.
  const area = (a, b) => (projected[a] - x) * (projected[b + ROW] - y) - (projected[a + ROW] - y) * (projected[b] - x);
  for (let triangle = 0; triangle < i.length; triangle++) {
    const a = 3 * i[triangle];
    const b = 3 * j[triangle];
    const c = 3 * k[triangle];
    const u = area(b, c);
    const v = area(c, a);
    const w = area(a, b);
    const isOutside = u * v < 0 || v * w < 0 || w * u < 0;
    if (isOutside) continue;
    const isBehindCamera = Math.min(projected[a + DEPTH], projected[b + DEPTH], projected[c + DEPTH]) <= 0;
    if (isBehindCamera) continue;
    // In perspective, it is the reciprocal of the depth that is linear on the screen.
    const depth = (u + v + w) / (u / projected[a + DEPTH] + v / projected[b + DEPTH] + w / projected[c + DEPTH]);
    yield { item: triangle, point: i[triangle], depth };
  }
}

// Yield a hit for each line or dot near the pixel (x, y). A dot is taken for a line of no length.
function* lineHits({ mode }, projected, x, y) {
  const isLines = mode === "lines";
  const pointsPerItem = isLines ? POINTS_PER_LINE : 1;
  for (let point = 0; point < projected.length / 3; point += pointsPerItem) {
    const a = 3 * point;
    const b = isLines ? 3 * (point + 1) : a;
    const dx = projected[b] - projected[a];
    const dy = projected[b + ROW] - projected[a + ROW];
    const along = ((x - projected[a]) * dx + (y - projected[a + ROW]) * dy) / (dx ** 2 + dy ** 2 || 1);
    const t = clamp(along, 0, 1);
    const distance = Math.hypot(projected[a] + t * dx - x, projected[a + ROW] + t * dy - y);
    const depth = projected[a + DEPTH] + t * (projected[b + DEPTH] - projected[a + DEPTH]);
    // They win over the surface that they lie on, and the one nearer to the pixel wins.
    if (distance < PICKING_RADIUS) yield { item: point, point, depth: depth * (0.97 + 0.002 * distance) };
  }
}

// Return a function from a pixel to the depth, group and place of the nearest thing there, or to null.
function makePicker(traces) {
  const project = makeProjection();
  const pickable = traces.filter((trace) => trace.meta);
  const layers = pickable.map((trace) => ({ trace, projected: projectTrace(trace, project) }));
  return (x, y) => {
    let nearest = null;
    for (const { trace, projected } of layers) {
      const findHits = isSurface(trace) ? triangleHits : lineHits;
      for (const { item, point, depth } of findHits(trace, projected, x, y)) {
        // A triangle with no area has a depth of NaN, which fails this test too.
        if (depth > 0 && (nearest === null || depth < nearest.depth)) {
          const shownAt = [trace.x[point], trace.y[point], trace.z[point]];
          nearest = { depth, group: trace.meta.groupAt(item), shownAt };
        }
      }
    }
    return nearest;
  };
}

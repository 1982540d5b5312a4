// What lies under a pixel. Plotly's own picking needs a hovering mouse, and stops at a ghost.

const NEAR_ENOUGH = 8; // Pixels, for a dot or a line.

function onScreen(trace, project) {
  const pixels = new Float32Array(3 * trace.x.length);
  for (let at = 0; at < trace.x.length; at++) pixels.set(project(trace.x[at], trace.y[at], trace.z[at]), 3 * at);
  return pixels;
}

function* triangleHits({ i, j, k }, pixels, x, y) {
  const area = (a, b) => (pixels[a] - x) * (pixels[b + 1] - y) - (pixels[a + 1] - y) * (pixels[b] - x);
  for (let item = 0; item < i.length; item++) {
    const a = 3 * i[item];
    const b = 3 * j[item];
    const c = 3 * k[item];
    const u = area(b, c);
    const v = area(c, a);
    const w = area(a, b);
    if (u * v < 0 || v * w < 0 || w * u < 0 || Math.min(pixels[a + 2], pixels[b + 2], pixels[c + 2]) <= 0) continue;
    yield { item, point: i[item], depth: (u + v + w) / (u / pixels[a + 2] + v / pixels[b + 2] + w / pixels[c + 2]) };
  }
}

// A line is two points and a gap, and a dot is a line of no length.
function* lineHits({ mode }, pixels, x, y) {
  const [step, span] = mode === "lines" ? [3, 3] : [1, 0];
  for (let point = 0; point < pixels.length / 3; point += step) {
    const [a, b] = [3 * point, 3 * point + span];
    const [across, down] = [pixels[b] - pixels[a], pixels[b + 1] - pixels[a + 1]];
    const along = ((x - pixels[a]) * across + (y - pixels[a + 1]) * down) / (across ** 2 + down ** 2 || 1);
    const share = Math.max(0, Math.min(1, along));
    const miss = Math.hypot(pixels[a] + share * across - x, pixels[a + 1] + share * down - y);
    const depth = pixels[a + 2] + share * (pixels[b + 2] - pixels[a + 2]);
    // They win over the surface that they lie on, and the one nearer to the pixel wins.
    if (miss < NEAR_ENOUGH) yield { item: point, point, depth: depth * (0.97 + 0.002 * miss) };
  }
}

// A function from a pixel to the nearest thing there among these traces, if any.
function pickerOf(traces) {
  const project = projection();
  const layers = traces.filter((trace) => trace.meta).map((trace) => [trace, onScreen(trace, project)]);
  return (x, y) => {
    let best = null;
    for (const [trace, pixels] of layers) {
      for (const { item, point, depth } of (trace.i ? triangleHits : lineHits)(trace, pixels, x, y)) {
        if (!(depth > 0) || depth >= best?.depth) continue;
        best = { depth, group: trace.meta.groupAt(item), shownAt: [trace.x[point], trace.y[point], trace.z[point]] };
      }
    }
    return best;
  };
}

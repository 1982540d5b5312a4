// Arithmetic on vectors, which are arrays of three numbers. Plotly wants them as objects.

const ORIGIN = [0, 0, 0];

const toXyz = ([x, y, z]) => ({ x, y, z });
const fromXyz = ({ x, y, z }) => [x, y, z];
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
const scale = (a, factor) => a.map((value) => factor * value);
const subtract = (a, b) => a.map((value, axis) => value - b[axis]);
const addScaled = (a, factor, b) => a.map((value, axis) => value + factor * b[axis]);
const normalize = (a) => scale(a, 1 / (Math.hypot(...a) || 1));
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

// Return one point of a flat array of them.
const pointAt = (points, index) => [points[3 * index], points[3 * index + 1], points[3 * index + 2]];

// What the page holds, and what the user has chosen. Users' text reaches the page through textContent
// only, and never reaches Plotly, which would read markup in it.
"use strict";

const byId = (id) => document.getElementById(id);
const view = byId("view");

// What report.py wrote into the page.
const data = JSON.parse(byId("data").textContent);

// The arrays of scene.py's Scene, once they are unpacked. All are flat, so point i starts at 3 * i.
const scene = {};

const state = {
  group: null, // The group that is isolated.
  focus: null, // The place of a close-up, with a `rank` if it is one of the busiest vertices.
};

const NO_GROUP = -1;
const OVERFLOW_GROUP = data.after.length;
const GRAY_SHADE = data.shades.length - 1;

// An overflow has the shade before gray to itself.
const NUM_GROUP_SHADES = data.overflow === null ? GRAY_SHADE : GRAY_SHADE - 1;

function shadeIndex(group) {
  if (group < 0) return GRAY_SHADE;
  return group === OVERFLOW_GROUP ? GRAY_SHADE - 1 : group % NUM_GROUP_SHADES;
}

const shadeOf = (group) => data.shades[shadeIndex(group)];
const groupName = (group) => (group === OVERFLOW_GROUP ? "The overflow" : `Color ${group}`);
const formatNumber = (number) => number.toLocaleString("en-US", { maximumSignificantDigits: 10 });
const range = (count) => new Int32Array(count).map((_, index) => index);

// Return the group to draw an item in. While one group is isolated, the items of all others have none.
function displayedGroup(group) {
  return state.group === null || group === state.group ? group : NO_GROUP;
}

// Return the typed array that buffers.py compressed and wrote in base 64.
async function unpack(text, ArrayType) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length).map((_, index) => characters.charCodeAt(index));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new ArrayType(await new Response(stream).arrayBuffer());
}

// Fill `scene`, and turn the lists of each busy vertex's star into typed arrays like the scene's.
async function unpackScene() {
  for (const name in data.floats) scene[name] = await unpack(data.floats[name], Float32Array);
  for (const name in data.integers) scene[name] = await unpack(data.integers[name], Int32Array);
  for (const { star } of data.busiest) {
    for (const name in star) {
      const ArrayType = name === "points" ? Float32Array : Int32Array;
      star[name] = ArrayType.from(star[name]);
    }
  }
}

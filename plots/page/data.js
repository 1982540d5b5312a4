// What the page holds, and what the user has chosen. Users' text reaches the page through textContent
// only, and never reaches Plotly, which would read markup in it.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const view = byId("view");
const scene = {};
// `focus` is the place of a close-up, with a `rank` if it is one of the busiest vertices.
const state = { group: null, focus: null };

const GRAY = data.shades.length - 1;
const shadeNumber = (group) => (group < 0 ? GRAY : group % GRAY);
const shade = (group) => data.shades[shadeNumber(group)];
const shown = (group) => (state.group === null || group === state.group ? group : -1);
const groupName = (group) => (group === data.after.length ? "The overflow" : `Color ${group}`);
const formatted = (number) => number.toLocaleString("en-US", { maximumSignificantDigits: 10 });
const upTo = (count) => new Int32Array(count).map((_, index) => index);

async function unpacked(text, ArrayType) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length).map((_, index) => characters.charCodeAt(index));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new ArrayType(await new Response(stream).arrayBuffer());
}

async function unpackScene() {
  for (const [arrays, ArrayType] of [
    [data.floats, Float32Array],
    [data.integers, Int32Array],
  ]) {
    for (const name in arrays) scene[name] = await unpacked(arrays[name], ArrayType);
  }
  for (const { star } of data.busiest) {
    for (const name in star) star[name] = (name === "points" ? Float32Array : Int32Array).from(star[name]);
  }
}

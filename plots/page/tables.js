// The tables of groups and of busy vertices.

const ROWS_AT_ONCE = 500;

// The groups' loads, by the heading of their column.
const loadColumns = data.before ? { Before: data.before, After: data.after } : { Size: data.after };

function appendElement(parent, tag, properties) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

// Append a row that can be clicked. The button in its first cell is for the keyboard; its click reaches the row.
function appendClickableRow(table, { text, ariaLabel, onclick }) {
  const row = appendElement(table, "tr", { onclick });
  const cell = appendElement(row, "td");
  appendElement(cell, "button", { textContent: text, ariaLabel });
  return row;
}

// Append a group's row, with a number and a bar for each of its `loads`. `largestLoad` fills a bar.
function appendGroupRow(table, group, loads, largestLoad) {
  const row = appendClickableRow(table, {
    text: group === OVERFLOW_GROUP ? "Overflow" : group,
    ariaLabel: `${groupName(group)}: ${formatNumber(loads.at(-1))} ${data.unit}`,
    onclick: () => toggleGroup(group),
  });
  for (const load of loads) {
    appendElement(row, "td", { className: "size", textContent: formatNumber(load) });
    const track = appendElement(row, "td", { className: "track" });
    const bar = appendElement(track, "div", { className: "bar" });
    bar.style.width = `${(100 * load) / largestLoad}%`;
    bar.style.background = shadeOf(group);
  }
  if (data.fixed) appendElement(row, "td", { className: "size", textContent: formatNumber(data.fixed[group] ?? 0) });
}

// Add the next ROWS_AT_ONCE groups to their table. The first call adds the overflow too.
function listMoreGroups() {
  const table = byId("groups");
  const columns = Object.values(loadColumns);
  const largestLoad = columns.flat().reduce((a, b) => Math.max(a, b), data.overflow ?? 0) || 1;
  const first = table.rows.length;
  const stop = Math.min(first + ROWS_AT_ONCE, data.after.length);
  for (let group = first; group < stop; group++) {
    const loads = columns.map((column) => column[group] ?? 0);
    appendGroupRow(table, group, loads, largestLoad);
  }
  if (first === 0 && data.overflow !== null) {
    const loads = columns.map(() => data.overflow);
    appendGroupRow(byId("overflow"), OVERFLOW_GROUP, loads, largestLoad);
  }
  byId("more").hidden = table.rows.length === data.after.length;
  markChosenRows();
}

// Say how many groups there are, if some are out of sight.
function updateScrollHint() {
  const { scrollHeight, clientHeight } = byId("scrolls");
  const canScroll = scrollHeight > clientHeight + 1;
  byId("count").textContent = canScroll ? `Scroll for all ${formatNumber(data.after.length)} groups.` : "";
}

// Fill the table of the busiest vertices, and hide the columns that this mesh has nothing for.
function listBusiest() {
  for (const busyVertex of data.busiest) {
    const { rank, vertex, label, count, position } = busyVertex;
    const row = appendClickableRow(byId("busiest"), {
      text: rank + 1,
      ariaLabel: `Vertex ${vertex}: ${formatNumber(count)} ${data.counted}, mark ${rank + 1}`,
      onclick: () => toggleFocus(busyVertex),
    });
    appendElement(row, "td", { textContent: vertex });
    if (label !== null) appendElement(row, "td", { className: "wraps", textContent: label });
    appendElement(row, "td", { textContent: formatNumber(count) });
    if (position !== null) appendElement(row, "td", { className: "wraps", textContent: position });
  }
  for (const column of ["label", "position"]) {
    byId(column).hidden = data.busiest.every((busyVertex) => busyVertex[column] === null);
  }
}

// Show one row of a table as pressed, or none if no row has that index.
function markRow(tableId, chosenRow) {
  const buttons = byId(tableId).querySelectorAll("button");
  buttons.forEach((button, row) => (button.ariaPressed = row === chosenRow));
}

function markChosenRows() {
  markRow("groups", state.group);
  markRow("overflow", state.group === OVERFLOW_GROUP ? 0 : null);
  markRow("busiest", state.focus?.rank);
}

// Bring a group's row into sight. Only its table scrolls, since the mesh must stay under the pointer.
function scrollToGroup(group) {
  const row = byId("groups").rows[group];
  if (!row) return;
  const box = byId("scrolls");
  const top = row.getBoundingClientRect().top - box.getBoundingClientRect().top;
  const margin = row.offsetHeight; // The heading and the overflow each cover a row.
  if (top < margin || top > box.clientHeight - 2 * margin) box.scrollTop += top - box.clientHeight / 2;
}

// Link the sentence on the count of colors to the close-up of the vertex that it names.
function linkForcingVertex() {
  const busyVertex = data.busiest.find(({ vertex }) => vertex === data.forcingVertex);
  if (!busyVertex) return;
  const textContent = `Show vertex ${busyVertex.vertex} (counting from 0)`;
  Object.assign(byId("forcing"), { hidden: false, textContent, onclick: () => toggleFocus(busyVertex) });
}

// Browsers scroll to a focused button only if it is outside the window, and not if the view covers it.
function revealFocusedRow({ target }) {
  if (target.matches(":focus-visible")) target.scrollIntoView({ block: "nearest" });
}

function fillTables() {
  for (const heading in loadColumns) appendElement(byId("columns"), "th", { textContent: heading, colSpan: 2 });
  if (data.fixed) appendElement(byId("columns"), "th", { textContent: "Fixed" });
  listMoreGroups();
  listBusiest();
  linkForcingVertex();
  document.querySelector("aside").addEventListener("focusin", revealFocusedRow);
  byId("more").onclick = listMoreGroups;
  new ResizeObserver(updateScrollHint).observe(byId("scrolls"));
}

// Clicks, taps, pinches and keys on the view. Plotly handles drags and the wheel.

const TURN = Math.PI / 12;
const ORBITS = {
  ArrowLeft: [-TURN, 0, 1],
  ArrowRight: [TURN, 0, 1],
  ArrowUp: [0, TURN, 1],
  ArrowDown: [0, -TURN, 1],
  "+": [0, 0, 0.8],
  "=": [0, 0, 0.8],
  "-": [0, 0, 1.25],
};

function onClick(event) {
  if (state.group !== null && !event.shiftKey) return show({ group: null });
  const box = view.getBoundingClientRect();
  const found = pickerOf(view.data)(event.clientX - box.left, event.clientY - box.top);
  if (found && event.shiftKey) show({ focus: { ...found, ...framing(found, cameraAxes().back) } });
  else if (found?.group >= 0) show({ group: found.group }).then(() => revealGroup(found.group));
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") reset();
  else if (event.key in ORBITS) orbit(...ORBITS[event.key]);
  else return;
  event.preventDefault();
}

// Plotly would take two fingers for a drag.
function listenToPinches() {
  let last = 0;
  const onTouch = (event) => {
    const [one, other] = event.touches;
    const spread = other ? Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) : 0;
    if (spread && last) orbit(0, 0, last / spread);
    if (spread) event.stopPropagation();
    last = spread;
  };
  for (const type of ["touchstart", "touchmove", "touchend"]) view.addEventListener(type, onTouch, true);
}

// Plotly swallows a tap's click, and sends one during a drag. So a click is a release where the press was.
function listenToView() {
  let press = null;
  const hasStayed = (event) =>
    press && Math.hypot(event.x - press.x, event.y - press.y) <= (press.pointerType === "touch" ? 10 : 3);
  view.addEventListener("pointerdown", (event) => (press = event.isPrimary && event.button === 0 && event), true);
  view.addEventListener("pointermove", (event) => (press = hasStayed(event) && press), true);
  view.addEventListener("pointerup", (event) => hasStayed(event) && onClick(event), true);
  view.addEventListener("keydown", onKey);
  listenToPinches();
}

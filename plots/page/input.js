// Clicks, taps, pinches and keys on the view. Plotly handles drags and the wheel.

const KEY_ANGLE = Math.PI / 12;
const ORBIT_BY_KEY = {
  ArrowLeft: { rightward: -KEY_ANGLE },
  ArrowRight: { rightward: KEY_ANGLE },
  ArrowUp: { upward: KEY_ANGLE },
  ArrowDown: { upward: -KEY_ANGLE },
  "+": { distanceFactor: 0.8 },
  "=": { distanceFactor: 0.8 },
  "-": { distanceFactor: 1.25 },
};

// The pixels that a pointer may move between a press and a release that count as a click.
const TOUCH_SLOP = 10;
const MOUSE_SLOP = 3;

// A click isolates the group under it, or else brings all groups back. With shift, it makes a close-up.
function onClick(event) {
  if (state.group !== null && !event.shiftKey) {
    show({ group: null });
    return;
  }
  const box = view.getBoundingClientRect();
  const pick = makePicker(view.data);
  const hit = pick(event.clientX - box.left, event.clientY - box.top);
  if (!hit) return;
  if (event.shiftKey) {
    const { back, up } = cameraFrame();
    show({ focus: { ...hit, ...frameCloseUp(hit, back), up } });
  } else if (hit.group >= 0) {
    show({ group: hit.group }).then(() => scrollToGroup(hit.group));
  }
}

// It listens to the whole page, since a close-up is chosen from a table, where the focus then is.
function resetOnEscape(event) {
  if (event.key === "Escape") reset();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key in ORBIT_BY_KEY) {
    orbit(ORBIT_BY_KEY[event.key]);
    event.preventDefault();
  }
}

// Zoom on a pinch, and hide it from Plotly, which would take two fingers for a drag.
function listenToPinches() {
  let lastSpread = 0; // The pixels between two fingers, or 0 if there are fewer.
  function onTouch(event) {
    const [first, second] = event.touches;
    const spread = second ? Math.hypot(first.clientX - second.clientX, first.clientY - second.clientY) : 0;
    if (spread && lastSpread) orbit({ distanceFactor: lastSpread / spread });
    if (spread) event.stopPropagation();
    lastSpread = spread;
  }
  for (const type of ["touchstart", "touchmove", "touchend"]) view.addEventListener(type, onTouch, { capture: true });
}

// Plotly swallows a tap's click, and sends one during a drag. So a click is a release where the press was.
function listenToClicks() {
  let press = null; // The event that may yet become a click.
  function isNearPress(event) {
    if (!press) return false;
    const slop = press.pointerType === "touch" ? TOUCH_SLOP : MOUSE_SLOP;
    return Math.hypot(event.x - press.x, event.y - press.y) <= slop;
  }
  const listen = (type, listener) => view.addEventListener(type, listener, { capture: true });
  listen("pointerdown", (event) => {
    press = event.isPrimary && event.button === 0 ? event : null;
  });
  listen("pointermove", (event) => {
    if (!isNearPress(event)) press = null;
  });
  listen("pointerup", (event) => {
    if (isNearPress(event)) onClick(event);
  });
}

function listenToView() {
  listenToClicks();
  view.addEventListener("keydown", onKey);
  listenToPinches();
}

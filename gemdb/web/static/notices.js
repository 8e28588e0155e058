// Short messages at the foot of the window, which stay within reach while a dialog is open.

import { $, sentence } from "./dom.js";
import { set, state, watch } from "./state.js";

const TOAST_MS = 8000;

let timer;

watch(["toast"], () => ($("#toast").textContent = state.toast));

export function toast(message) {
  set({ toast: message });
  clearTimeout(timer);
  timer = setTimeout(() => set({ toast: "" }), TOAST_MS);
}

/** Wrap an action so that the user is told if it fails. */
export const reporting = (action) => async (...given) => {
  try {
    await action(...given);
  } catch (error) {
    toast(sentence(error.message));
  }
};

// Nothing outside an open dialog can be pressed, so the notices move into the topmost one.
const dialogs = [...document.querySelectorAll("dialog")];
const observer = new MutationObserver(() =>
  (dialogs.findLast((dialog) => dialog.open) ?? document.body).append($("#notices")),
);
for (const dialog of dialogs) observer.observe(dialog, { attributeFilter: ["open"] });

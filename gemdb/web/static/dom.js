// Building the page. Text only ever becomes text nodes, so a title can't be taken for markup.

export const $ = (selector, within = document) => within.querySelector(selector);

const SVG_TAGS = new Set(["svg", "use", "rect", "path", "line"]);
const TYPING_MS = 200;

/** An element. An attribute whose value is a function is a listener: {click: ...}. */
export function h(tag, attributes = {}, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  element.append(...children.filter(Boolean));
  return element;
}

export const icon = (name) =>
  h("svg", { class: "icon", "aria-hidden": true }, h("use", { href: `#i-${name}` }));

export const setIcon = (button, name) => $("use", button).setAttribute("href", `#i-${name}`);

/** A title over a line of details. */
export const nameOf = (title, ...details) =>
  h("div", { class: "name" }, h("h3", {}, title), h("p", { class: "quiet" }, ...details));

/** The parts that are not empty, as one line. */
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");

export const button = (label, click, attributes = {}) =>
  h("button", { type: "button", click, ...attributes }, label);

export function clock(seconds) {
  const whole = Math.round(seconds);
  return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}

export const count = (number, noun) =>
  `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** The server's messages are written to follow "error:", so they need a capital and a stop. */
export const sentence = (text) =>
  text.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase()).replace(/[^.,?]$/, "$&.");

/** Set the heading over the results, and what the user can do: lines of text, or buttons. */
export function conclude(verdict, ...advice) {
  $("#verdict").textContent = verdict;
  $("#advice").replaceChildren(...advice.filter(Boolean).map((line) => h("p", {}, line)));
  $("#advice").hidden = !advice.some(Boolean);
}

/** On a phone the answer is below the question, and anywhere the page may have been scrolled. */
export function revealAnswer() {
  const { top } = $(".answer").getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) $(".answer").scrollIntoView();
}

export function afterTyping(input, action) {
  let timer;
  input.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(action, TYPING_MS);
  });
}

// A double click is one click. Its second half would land on whatever the first one brought up.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !event.target.closest("button:not(.play)")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

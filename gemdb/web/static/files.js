// Files that the user picks or drops.

import { Refusal, checkSize } from "./api.js";

/** Call `action(files)` when files are picked with `button`, through a hidden `input`. */
export function onPicked(button, input, action) {
  button.addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    const files = [...input.files];
    input.value = ""; // So that the same file can be picked again.
    if (files.length) action(files);
  });
}

/** Call `action(dropped)` for a drop on the page, with a File or a folder's entry for each item. */
export function onDropped(action) {
  for (const name of ["dragover", "dragleave", "drop"]) {
    addEventListener(name, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dropping", name === "dragover");
      if (name !== "drop") return;
      const dropped = [...event.dataTransfer.items]
        .filter((item) => item.kind === "file")
        .map((item) => [item.webkitGetAsEntry(), item.getAsFile()])
        .map(([entry, file]) => (entry?.isDirectory ? entry : file));
      if (dropped.length) action(dropped);
    });
  }
}

/** Yield {name, open} for each file, and each in a folder that is not hidden. `open` gives it. */
export async function* walk(items, folder = "") {
  for (const item of items) {
    const name = folder + item.name;
    if (item.isDirectory) yield* walk(await entriesOf(item), `${name}/`);
    else if (item.isFile) yield { name, open: () => new Promise((...ends) => item.file(...ends)) };
    else yield { name, open: async () => item };
  }
}

async function entriesOf(folder) {
  const [reader, entries] = [folder.createReader(), []];
  for (let some; (some = await new Promise((...ends) => reader.readEntries(...ends))).length; ) {
    entries.push(...some);
  }
  return entries.filter(({ name }) => name[0] !== ".").sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** A copy in memory. If `fetch` met a file that it cannot read, it would blame the network. */
export async function inMemory(file) {
  if (file.isDirectory) throw new Refusal(`${file.name} is a folder`, "folder");
  checkSize(file);
  const content = await file.arrayBuffer().catch(() => {
    throw new Refusal(`the browser cannot read ${file.name}`, "unreadable");
  });
  return new File([content], file.name, { type: file.type });
}

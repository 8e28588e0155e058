// The page for a database of songs: its three views, and files that are dropped on it.

import { addSongs } from "./adding.js";
import { server } from "./api.js";
import "./catalogue.js";
import { $ } from "./dom.js";
import { onDropped } from "./files.js";
import { findFile } from "./finding.js";
import "./kept.js";
import { set, state, watch } from "./state.js";

const VIEWS = ["find", "catalogue", "kept"];

function followAddress() {
  set({ view: VIEWS.find((name) => location.hash === `#${name}`) ?? "find" });
}

watch(["view"], () => {
  for (const name of VIEWS) {
    $(`#view-${name}`).hidden = name !== state.view;
    $(`nav [href="#${name}"]`).ariaCurrent = name === state.view ? "page" : null;
  }
});

onDropped((dropped) => {
  if (state.view === "find") findFile(dropped);
  else if (state.view === "catalogue") addSongs(dropped);
});

// Leaving would stop the files that are still to be sent.
addEventListener("beforeunload", (event) => state.report?.busy && event.preventDefault());
document.body.classList.toggle("readonly", server.readonly);
addEventListener("hashchange", followAddress);
followAddress();

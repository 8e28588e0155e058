// The HTTP API.

import { $, conclude, sentence } from "./dom.js";

const PATIENCE = 30; // The seconds to wait for an answer.
const SLOW_LINK = 50_000; // An upload gets one more second for each so many bytes.

/** The server prints its address with the token after "#", which browsers never send. */
function takeTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return;
  sessionStorage.token = decodeURIComponent(location.hash.slice("#token=".length));
  history.replaceState(null, "", location.pathname);
}

takeTokenFromAddress();
addEventListener("hashchange", takeTokenFromAddress); // Pasted into a tab that has the page.

/** A request that failed. Its `status` is HTTP's, or "offline" or "late" if no answer came. */
export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * Make a request, and return the answer: JSON as a value, and anything else as a Blob.
 *
 * The options are the address's `query`, a body as `form` or `json`, a `signal` that aborts it, and
 * the seconds of `patience`. If it needs the token, the user is asked, unless it is sent `quietly`.
 */
export async function send(method, path, options = {}) {
  const token = sessionStorage.token;
  try {
    return await sendOnce(method, path, token, options);
  } catch (error) {
    if (error.status !== 401 || options.quietly) throw error;
    if (token !== sessionStorage.token || (await askForToken())) return send(method, path, options);
    throw new Refusal("this needs the token that the server printed when it started", 401);
  }
}

export const get = (path, query, signal) => send("GET", path, { query, signal });

/** The path of one thing, whose id may hold any character. */
export const pathOf = (kind, id) => `${kind}/${encodeURIComponent(id)}`;

async function sendOnce(method, path, token, { query, form, json, signal, patience = PATIENCE }) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  if (json) headers["Content-Type"] = "application/json";
  const body = form ? formData(form) : JSON.stringify(json);
  const request = new AbortController();
  const abort = () => request.abort();
  const seconds = patience + (form?.file?.size ?? 0) / SLOW_LINK;
  const timer = Number.isFinite(seconds) && setTimeout(abort, 1000 * seconds);
  signal?.addEventListener("abort", abort);
  if (signal?.aborted) abort();
  let response, answer;
  try {
    const address = `api/${path}${query ? `?${new URLSearchParams(query)}` : ""}`;
    response = await fetch(address, { method, headers, body, signal: request.signal });
    const isJson = response.status !== 204 && /json/.test(response.headers.get("content-type"));
    answer = await (isJson ? response.json() : response.blob());
  } catch {
    if (request.signal.aborted) throw new Refusal("the server took too long to answer", "late");
    throw new Refusal("the server does not answer; check the network, and that it runs", "offline");
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", abort);
  }
  if (response.ok) return answer;
  throw new Refusal(answer.error ?? `the server answered ${response.status}`, response.status);
}

function formData(fields) {
  if (fields.file) checkSize(fields.file);
  const data = new FormData();
  for (const [name, value] of Object.entries(fields)) data.append(name, value);
  return data;
}

/** A browser that is cut off in mid-upload reports no status, so the size is checked here too. */
export function checkSize({ name, size }) {
  const limit = server.max_upload_bytes;
  if (size > limit) throw new Refusal(`${name} is over the limit of ${limit / 1e6} MB`, 413);
}

let unlocking = null; // Requests that need the token at the same time share one dialog.

/** Resolve to whether the user gave a token. One that is stored by now has been refused. */
export function askForToken() {
  unlocking ??= new Promise((resolve) => {
    const dialog = $("#unlock");
    $("#wrong-token").hidden = !sessionStorage.token;
    dialog.returnValue = $("#token").value = "";
    dialog.onclose = () => {
      if (dialog.returnValue) sessionStorage.token = $("#token").value.trim();
      else delete sessionStorage.token;
      unlocking = null;
      resolve(Boolean(dialog.returnValue));
    };
    dialog.showModal();
  });
  return unlocking;
}

export const server = await get("statistics").catch((error) => {
  conclude("The page could not start", sentence(error.message), "Then load it again.");
  throw error;
});

// Small helpers for the document. Names only ever enter it as text.

export const byId = (id) => document.getElementById(id);

export function element(tag, text = "", properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

export function showError(error) {
  byId("error").textContent = error?.message ?? "";
  byId("error").hidden = !error;
}

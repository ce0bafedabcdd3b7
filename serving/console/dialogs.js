// Questions to the operator, and the two switches that every page has: the token and the theme.

import { savedToken, saveToken } from "./api.js";
import { field, fill, h, notice } from "./dom.js";

/** Shows a form. `act` runs on confirming; if it throws, the form stays open with the message. */
export function ask({ title, text, fields = [], confirm, act }) {
  const fault = h("div", { role: "alert", hidden: true });
  const submit = h("button.primary", confirm);
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const form = h("form.stack", h("h2", title), h("p.faint", text), fields, fault, h("div.row.end", cancel, submit));
  const dialog = h("dialog", { ariaLabel: title, onclose: () => dialog.remove() }, form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    try {
      await act();
      dialog.close();
    } catch (error) {
      fill(fault, notice("bad", "Not done.", error.message));
      fault.hidden = submit.disabled = false;
    }
  };
  document.body.append(dialog);
  dialog.showModal();
}

export const TOKEN_HELP =
  "The admin token is ADINDEX_ADMIN_TOKEN, else in the file admin-token in the store. It is kept for this tab only.";

export const tokenInput = () =>
  h("input", { type: "password", autocomplete: "off", required: true, value: savedToken() ?? "" });

/** Sets the token or forgets it. Call its `refresh` if the token was changed in another way. */
export function tokenButton(onChange) {
  const button = h("button", { type: "button" });
  button.refresh = () => (button.textContent = savedToken() ? "Forget token" : "Set token");
  const change = (token) => {
    saveToken(token);
    button.refresh();
    onChange();
  };
  button.onclick = () => {
    if (savedToken()) return change(null);
    const input = tokenInput();
    const text = `The lookup token lets you read; the admin token also lets you run jobs. ${TOKEN_HELP}`;
    ask({
      title: "Set a token",
      text,
      fields: field("Token", input),
      confirm: "Use this token",
      act: () => change(input.value.trim()),
    });
  };
  button.refresh();
  return button;
}

export function wireThemeButton(button) {
  const themes = ["system", "light", "dark"];
  const show = (theme) => {
    document.documentElement.dataset.theme = theme;
    button.textContent = `Theme: ${theme}`;
  };
  button.onclick = () => {
    const next = themes[(themes.indexOf(document.documentElement.dataset.theme) + 1) % themes.length];
    localStorage.setItem("adindex-theme", next);
    show(next);
  };
  show(localStorage.getItem("adindex-theme") ?? "system");
}

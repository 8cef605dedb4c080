// Building blocks. All text goes in as text nodes, so no name is ever parsed as markup.

export function make(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (key === "style") for (const property of Object.entries(value)) node.style.setProperty(...property);
    else node.setAttribute(key, value);
  }
  node.append(...children.flat().filter(Boolean));
  return node;
}

export const button = (text, onclick, attributes = {}) => make("button", { type: "button", onclick, ...attributes }, text);
export const named = (name) => make("bdi", {}, name);
export const count = (number, one, many = `${one}s`) => `${number.toLocaleString("en")} ${number === 1 ? one : many}`;

export function clock(seconds) {
  const time = new Date(1000 * seconds).toISOString().slice(14, 19);
  return seconds >= 3600 ? `${Math.floor(seconds / 3600)}:${time}` : time.replace(/^0/, "");
}

export const notice = (kind, ...text) =>
  make("p", { class: `notice ${kind}`, role: kind === "error" ? "alert" : "status" }, ...text);

export function save(blob, name) {
  const link = make("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

// Resolves to what `act` gives, or to undefined if cancelled. An error from `act` is shown, and the dialog stays.
export function ask({ title, text, label, input = {}, action, danger = false, act }) {
  const field = label && make("input", { required: "", autocomplete: "off", dir: "auto", ...input });
  const errors = make("div");
  let result;
  let busy = false;
  const onsubmit = async (event) => {
    event.preventDefault();
    if (busy) return;
    busy = true;
    errors.replaceChildren(make("progress", { "aria-label": "Working" }));
    try {
      result = (await act(field?.value)) ?? true;
      dialog.close();
    } catch (error) {
      errors.replaceChildren(notice("error", error.message));
    }
    busy = false;
  };
  const form = make(
    "form",
    { onsubmit },
    make("h3", {}, title),
    text && make("p", {}, text),
    field && make("label", { class: "field" }, label, field),
    errors,
    make(
      "div",
      { class: "actions" },
      button("Cancel", () => busy || dialog.close()),
      make("button", { class: danger ? "primary danger" : "primary" }, action),
    ),
  );
  const oncancel = (event) => busy && event.preventDefault(); // What was sent cannot be taken back.
  const dialog = make("dialog", { "aria-label": form.firstChild.textContent, oncancel }, form);
  document.body.append(dialog);
  dialog.showModal();
  field?.select();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(result);
    }),
  );
}

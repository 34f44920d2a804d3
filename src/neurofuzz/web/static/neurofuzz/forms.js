// What the data- attributes of forms and menus do.
function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

const markUnsaved = (inside) => inside.closest("[data-guard]")?.toggleAttribute("data-unsaved", true);

on("click", "[data-add]", (button) => {
  const rows = document.getElementById(button.dataset.add);
  rows.append(document.getElementById(`${button.dataset.add}-row`).content.cloneNode(true));
  rows.lastElementChild.querySelector(".form-control").focus();
});
on("click", "[data-remove]", (button) => {
  markUnsaved(button);
  button.closest("[data-row]").remove();
});
on("click", "[data-copy]", async (button) => {
  const field = document.getElementById(button.dataset.copy);
  field.select();
  await navigator.clipboard.writeText(field.value);
  button.textContent = "Copied";
});
on("click", "html", (_, event) => {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!menu.contains(event.target) || event.target.closest("a")) menu.open = false;
  }
});
on("keydown", ".menu[open]", (menu, event) => {
  if (event.key === "Escape") menu.open = false;
});

on("input", "[data-guard]", markUnsaved);
on("change", "[data-send]", (field) => {
  if (field.hasAttribute("data-alone")) location.search = new URLSearchParams({ [field.name]: field.value });
  else field.form.requestSubmit();
});
on("change", "[data-most-bytes]", (field) => {
  const { mostBytes, mostFiles } = field.dataset;
  const bytes = [...field.files].reduce((sum, file) => sum + file.size, 0);
  const tooLarge = bytes > mostBytes && `That is over the limit of ${mostBytes / 2 ** 20} MB.`;
  const tooMany = field.files.length > mostFiles && `Put more than ${mostFiles} files into a zip file.`;
  field.setCustomValidity(tooLarge || tooMany || "");
  field.reportValidity();
});

on("submit", "form[method=post]", (form, event) => {
  if (form.hasAttribute("data-sent")) return event.preventDefault();
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) {
    form.reset();
    return event.preventDefault();
  }
  form.removeAttribute("data-unsaved");
  form.toggleAttribute("data-sent", true);
  // The button is not disabled, since its name and value would then not be sent.
  const button = event.submitter, label = button?.textContent;
  if (button && form.dataset.busy) button.textContent = form.dataset.busy;
  const release = () => {
    form.removeAttribute("data-sent");
    if (button) button.textContent = label;
  };
  addEventListener("pageshow", release, { once: true });
  window.navigation?.addEventListener("navigateerror", release, { once: true });
});
document.querySelector("[data-send-now]")?.requestSubmit();
addEventListener("beforeunload", (event) => {
  if (document.querySelector("[data-unsaved]")) event.preventDefault();
});

document.addEventListener("click", (event) => {
  if (event.target.matches("[data-print]")) print();
});

// A grader types their name once in a sitting.
for (const input of document.querySelectorAll("[data-remember]")) {
  input.value = sessionStorage.getItem(input.name) ?? "";
  input.addEventListener("input", () => sessionStorage.setItem(input.name, input.value));
}

"""Driving a site in the `browser` fixture's Chromium."""

from tests.fleet import eventually


class Tab:
    def __init__(self, browser, url):
        self.browser, self.url = browser, url

    def open(self, path):
        self.browser.get(self.url + path)

    def text(self, selector="body"):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.innerText).join('\\n')"
        return self.browser.execute_script(script, selector)

    def shows(self, words, selector="body"):
        eventually(lambda: words in self.text(selector), 120)

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def click(self, selector):
        """In one step, because the page may replace an element at any moment."""
        self.browser.execute_script("document.querySelector(arguments[0]).click()", selector)

    def has_loaded(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.naturalWidth)"
        eventually(lambda: (widths := self.browser.execute_script(script, selector)) and all(widths), 120)

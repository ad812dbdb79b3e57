"""Reading the page that `--report` writes."""

import base64
from xml.etree import ElementTree

from lxml import html


class Page:
    def __init__(self, path):
        self.tree = html.fromstring(path.read_bytes())
        self.text = self.tree.body.text_content()
        self.titles = [heading.text for heading in self.tree.iter("h2")]
        self.svgs = {
            image.get("alt"): ElementTree.fromstring(base64.b64decode(image.get("src").partition(",")[2]))
            for image in self.tree.iter("img")
        }
        self.plots = {
            name: {node.text for node in svg.findall(".//{*}text")} for name, svg in self.svgs.items()
        }

    def section(self, title):
        (found,) = self.tree.xpath("//section[h2 = $title]", title=title)
        return found

    def plot(self, start):
        return next(texts for name, texts in self.plots.items() if name.startswith(start))

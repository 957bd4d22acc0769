import html
import json
import re
import shutil
import subprocess

from support import MIB, CommandTest, entry, frames, segment

# Uses the page as a reader would, and leaves what it saw in the title.
READER = """<script>
const byId = (id) => document.getElementById(id);
const space = byId("space");
const at = (x, y) => {
  const box = space.getBoundingClientRect();
  return { clientX: box.left + x * box.width, clientY: box.bottom - y * box.height };
};
const hover = (x, y) => {
  space.dispatchEvent(new PointerEvent("pointermove", at(x, y)));
  return byId("tip").textContent;
};
const colour = (x, y) =>
  [...space.getContext("2d").getImageData(x * space.width, (1 - y) * space.height, 1, 1).data];
const seen = { rows: [...byId("sites").rows].map((row) => row.lastChild.textContent) };
seen.hover = hover(0.7, 0.1);
seen.colours = [colour(0.7, 0.1), colour(0.7, 0.3), colour(0.7, 0.9)];
byId("sites").rows[0].click();
seen.filtered = [colour(0.7, 0.1), colour(0.7, 0.3)];
byId("reset").click();
for (let i = 0; i < 4; i++) {
  space.dispatchEvent(new WheelEvent("wheel", { ...at(0.5, 0), deltaY: -1, shiftKey: true }));
}
draw();
seen.zoomed = hover(0.7, 0.7);
seen.about = byId("about-space").textContent;
seen.made = document.querySelectorAll("img, b").length + (window.ran ? 1 : 0);
document.title = JSON.stringify(seen);
</script>"""


class Page(CommandTest):
    def read(self, trace):
        browser = shutil.which("chromium")
        if not browser:
            self.skipTest("Chromium is missing")
        page = self.folder / "page.html"
        self.weir("explain", trace, "--html", page)
        self.assertNotRegex(page.read_text(), r"https?://")
        used = self.file(page.read_text() + READER, "used.html")
        options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
        command = [browser, *options, f"--user-data-dir={self.folder}/profile", "--dump-dom"]
        done = subprocess.run([*command, used.as_uri()], capture_output=True, check=True)
        return json.loads(html.unescape(re.search("<title>(.*?)</title>", done.stdout.decode())[1]))

    def test_it_draws_filters_zooms_and_keeps_names_as_text(self):
        name = "</script><!--<script>ran=1</script><img src=x onerror=ran=1><b>&amp;\u2028"
        events = [
            entry("segment_alloc", 0, 20 * MIB),
            entry("alloc", 0, 4 * MIB, frames=frames(("a.py", name), ("b.py", "outer"))),
            entry("alloc", 4 * MIB, 6 * MIB, frames=frames(("c.py", "large"))),
            *[entry("alloc", 10 * MIB + 512 * i, 512) for i in range(20)],
        ]
        seen = self.read(self.snapshot([segment(0, 20 * MIB)], events))
        self.assertEqual(seen["rows"][:2], ["c.py:7 large", "a.py:7 " + name])
        self.assertEqual(seen["made"], 0)
        self.assertRegex(seen["hover"], "(?s)^4 MiB.*from event 1 to the end.*b.py:7 outer")
        small, large, free = seen["colours"]
        self.assertEqual(len({tuple(each) for each in seen["colours"]}), 3)
        self.assertEqual(seen["filtered"], [free, large], small)
        self.assertEqual(seen["zoomed"], seen["hover"])

    def test_blocks_of_one_category_share_a_colour(self):
        making = ("/torch/nn/modules/linear.py", "__init__")
        events = [
            entry("segment_alloc", 0, 20 * MIB),
            entry("alloc", 0, 4 * MIB, frames=frames(making, ("a.py", "one"))),
            entry("alloc", 4 * MIB, 6 * MIB, frames=frames(making, ("a.py", "two"))),
            entry("alloc", 10 * MIB, 10 * MIB, frames=frames(("a.py", "forward"))),
        ]
        events += [entry(each, 20 * MIB - 512) for each in ("alloc", "free_completed") * 10]
        seen = self.read(self.snapshot([segment(0, 20 * MIB)], events))
        first, second, activation = seen["colours"]
        self.assertEqual(first, second)
        self.assertNotEqual(first, activation)
        self.assertIn("weights, a.py:7 one", seen["hover"])

    def test_a_picture_that_was_shortened_says_so(self):
        pairs = (f"allocate,0x100,{i},0\nfree,0x100,{i},0\n" for i in range(650_000))
        seen = self.read(self.file("Action,Pointer,Size,Stream\n" + "".join(pairs)))
        self.assertRegex(seen["about"], "Shortened.* of 650,000")

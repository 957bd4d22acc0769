import contextlib
import shutil

from support import SAMPLE, PackageTest

import weir


class Reports(PackageTest):
    def test_replay_and_explain_agree_on_the_peak(self):
        page = self.folder / "a page.html"
        replayed = weir.replay(SAMPLE, device="sim", budget="1GiB", verify=False)
        explained = weir.explain(SAMPLE, html=page, recorded_device=None)
        self.assertEqual(replayed["budget_bytes"], 1 << 30)
        self.assertEqual(replayed["peak_live_bytes"], explained["peak_live_bytes"])
        self.assertIn("<canvas", page.read_text())

    def test_a_budget_that_is_too_small_fails_unless_blocks_may_spill(self):
        with self.assertRaisesRegex(RuntimeError, "out of memory"):
            weir.replay(SAMPLE, budget=32 << 20)
        self.assertGreater(weir.replay(SAMPLE, budget=32 << 20, spill=True)["spilled_bytes"], 0)

    def test_a_name_is_never_taken_for_a_flag(self):
        shutil.copy(SAMPLE, self.folder / "--help")
        with contextlib.chdir(self.folder):
            self.assertIn("peak_by_site", weir.explain("--help"))

    def test_a_bad_file_names_its_cause_and_a_cut_one_warns(self):
        with self.assertRaisesRegex(ValueError, "missing.json"):
            weir.explain(self.folder / "missing.json")
        cut = self.folder / "cut.csv"
        cut.write_text("Action,Pointer,Size,Stream\nallocate,0x100,256,0\nalloc")
        with self.assertWarnsRegex(UserWarning, "cut short"):
            self.assertEqual(weir.explain(cut)["peak_live_bytes"], 256)

    def test_a_notebook_shows_the_page(self):
        shown = weir.explain(SAMPLE)._repr_html_()
        self.assertRegex(shown, r'(?s)^<iframe [^<]*srcdoc="[^"<]*canvas[^"<]*"></iframe>$')

    def test_wrong_arguments_are_refused_before_a_framework_is_touched(self):
        with self.assertRaisesRegex(ValueError, "tpu"):
            weir.use_in_pytorch("tpu")
        for budget in (0, -1, 0.8, "8 GiBs"):
            with self.assertRaisesRegex(ValueError, "size|bytes"):
                weir.use_in_pytorch("cpu", budget=budget)

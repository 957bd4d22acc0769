"""Categories, sites and steps, from the stacks of a training run."""

import json

from support import BASE, MIB, CommandTest, entry, frames

TORCH = "/env/site-packages/torch/"
MAIN = ("/home/train.py", "main")
TRAINER = ("/env/site-packages/trainer/loop.py", "step")
MAKING = frames((TORCH + "nn/modules/linear.py", "__init__"), MAIN)
LAYER = frames(("/env/site-packages/zoo/net.py", "forward"), TRAINER, MAIN)
HEAD = frames(("/env/site-packages/zoo/head.py", "forward"), TRAINER, MAIN)
OPTIMIZER = frames(("/home/own.py", "step"), (TORCH + "optim/optimizer.py", "wrapper"), MAIN)


class Run:
    def __init__(self):
        self.events = []

    def take(self, mib, stack):
        self.events.append(entry("alloc", len(self.events) * 100 * MIB, mib * MIB, frames=stack))
        return self.events[-1]

    def free(self, *blocks):
        self.events += [{**each, "action": "free_completed"} for each in blocks]

    def train(self, steps, leak=0):
        for _ in range(4):
            self.take(3, MAKING)
        for step in range(steps):
            saved = [self.take(5, LAYER) for _ in range(4)]
            gradients = []
            for each in saved:
                passed_on = self.take(7, [])
                gradients.append(self.take(3, []))
                self.free(passed_on, each)
            for _ in range(4 if step == 0 else 0):
                self.take(6, OPTIMIZER)
            self.free(self.take(1, OPTIMIZER), *gradients)
            if leak:
                self.take(leak, frames(("/home/train.py", "log"), MAIN))
        return self.events


class Training(CommandTest):
    def test_the_peak_is_divided_by_what_each_block_is_for(self):
        found = self.explain(self.snapshot([], Run().train(4)))
        self.assertEqual(
            {name: size // MIB for name, size in found["peak_by_category"].items()},
            {"weights": 12, "gradients": 3, "optimizer": 24, "activations": 20, "other": 7},
        )

    def test_an_optimizers_block_is_not_called_state_if_a_failure_cuts_its_step_off(self):
        run = Run()
        run.take(6, OPTIMIZER)
        failure = {"action": "oom", "size": MIB, "frames": OPTIMIZER}
        (found,) = self.explain(self.snapshot([], [*run.events, failure]))["ooms"]
        self.assertEqual(found["by_category"]["other"], 6 * MIB)

    def test_steps_come_from_the_stacks_and_only_a_leak_grows(self):
        found = self.explain(self.snapshot([], Run().train(5, leak=2)))
        self.assertEqual([found["iterations"], found["iterations_from"]], [5, "stacks"])
        self.assertEqual(
            [each["site"] for each in found["growing_sites"]], ["/home/train.py:7 log"]
        )

    def test_parameters_and_layers_are_no_steps(self):
        for stacks in ([MAKING] * 8, [LAYER] * 8 + [HEAD]):
            run = Run()
            for each in stacks:
                run.take(1, each)
            self.assertEqual(self.explain(self.snapshot([], run.events))["growing_sites"], [])

    def test_a_site_that_holds_most_gives_way_to_those_in_its_packages(self):
        run = Run()
        run.take(5, LAYER), run.take(4, HEAD)
        found = self.explain(self.snapshot([], run.events))
        self.assertEqual(
            [each["site"] for each in found["peak_by_site"]],
            [f"/env/site-packages/zoo/{name}.py:7 forward" for name in ("net", "head")],
        )

    def test_a_profiles_sites_are_the_spans_of_the_thread_around_each_block(self):
        def span(kind, name, thread, start, length):
            return {"ph": "X", "cat": kind, "name": name, "tid": thread, "ts": start, "dur": length}

        def block(thread, time):
            place = {"Device Type": 1, "Device Id": 0, "Addr": BASE + time, "Bytes": 99 - time}
            return {"name": "[memory]", "tid": thread, "ts": time, "args": place}

        events = [
            span("cpu_op", "aten::empty", 1, 3, 2),
            span("python_function", "C:\\a (1).py(12): été", 1, 1, 9),
            span("cpu_op", "aten::linear", 1, 20, 9),
            span("cpu_op", "aten::empty", 1, 20, 3),
            span("cpu_op", "autograd::engine::evaluate_function: MulBackward0", 2, 0, 50),
            *(block(1, 4), block(1, 21), block(2, 22), block(1, 30)),
        ]
        self.assertEqual(
            [each["site"] for each in self.explain(self.file(json.dumps(events)))["peak_by_site"]],
            [
                "C:\\a (1).py:12 été",
                "aten::linear",
                "(backward pass) MulBackward0",
                "(no stack or label)",
            ],
        )

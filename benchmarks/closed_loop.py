"""Closed loops: falsification beside PSY-TaLiRo and uniform sampling, and episodes a second beside a plain loop.

    python benchmarks/closed_loop.py falsify   # needs: pip install psy-taliro
    python benchmarks/closed_loop.py speed
    python benchmarks/closed_loop.py bounds    # how the requirements' bounds were set

Times are CPU times. Every tool gets the same plant, ONNX policy, ranges, requirement and episode seed.
"""

import argparse
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnx
from closed_loop_problems import BETA, PROBLEMS, STEPS, Tremor, linear
from threadpoolctl import threadpool_limits

import neurofuzz as nf
from neurofuzz.engine.events import Found, Tested
from neurofuzz.graph.session import open_session

# PSY-TaLiRo's optimisers, each with a number of control points for a signal. The best counts, problem by problem.
RIVALS = {
    "uniform": ("UniformRandom", 10),
    "annealing, 4": ("DualAnnealing", 4),
    "annealing, 10": ("DualAnnealing", 10),
}


class Falsified(BaseException):
    """Ends a search at its first violation."""


def plain_episode(env, session, steps, seed=0, options=None, noise=None):
    """The loop that anybody would write: one call of the policy a step."""
    observation, _ = env.reset(seed=seed, options=options)
    actions, observations = [], []
    for step in range(steps):
        seen = observation if noise is None else observation + noise[step]
        actions.append(action := session.run(None, {"observation": seen[None]})[0][0])
        observation, *_ = env.step(action)
        observations.append(observation)
    return np.array(actions), np.array(observations)


class Simulator:
    """A problem's measure, from its inputs by name, by the plain loop."""

    def __init__(self, problem):
        self.problem, self.env = problem, problem.make()
        self.session = open_session(problem.policy.SerializeToString())

    def __call__(self, inputs):
        for name in self.problem.parameters:
            setattr(self.env.unwrapped, name, np.asarray(inputs[name]).item())
        options = {"drive": inputs["drive"]} if self.problem.drive else None
        return float(
            self.problem.measure(*plain_episode(self.env, self.session, STEPS, 0, options, inputs.get("noise")))
        )


def with_taliro(problem, optimiser, points, seed, budget, bound):
    """Return the episodes and seconds spent, and the highest measure.

    Robustness is computed in NumPy, which is quicker than PSY-TaLiRo's own monitors and gives the same number.
    """
    import staliro
    from staliro import optimizers, signals

    began, measures, simulate = time.process_time(), [], Simulator(problem)
    ranges = {f"noise {i}": (-size, size) for i, size in enumerate(problem.noise or ()) if size}
    ranges |= {"drive": problem.drive} if problem.drive else {}
    times = np.arange(STEPS).tolist()

    @staliro.costfunc
    def robustness(sample):
        inputs, series = dict(sample.static), {name: sample.signals[name].at_times(times) for name in ranges}
        if problem.noise:
            inputs["noise"] = np.array(
                [series.get(f"noise {i}", [0] * STEPS) for i in range(len(problem.noise))], "f4"
            ).T
        measures.append(simulate(inputs | {"drive": np.array(series.get("drive", ()))}))
        if measures[-1] > bound * (1 + 1e-6) or len(measures) == budget:
            raise Falsified
        return bound - measures[-1]

    shaped = {
        name: staliro.SignalInput(control_points=[each] * points, factory=signals.piecewise_constant)
        for name, each in ranges.items()
    }
    options = staliro.TestOptions(
        tspan=(0, STEPS), static_inputs=problem.parameters, signals=shaped, iterations=budget, seed=seed + 1
    )
    with suppress(Falsified):
        staliro.test(robustness, getattr(optimizers, optimiser)(), options)
    return len(measures), time.process_time() - began, max(measures)


def target_keys(problem, folder):
    onnx.save(problem.policy, path := Path(folder) / "policy.onnx")
    inputs = {
        name: {"shape": [1], "range": list(each), "to_plant": "attribute"} for name, each in problem.parameters.items()
    }
    inputs["seed"] = {"shape": [1], "value": 0, "to_plant": "seed"}
    if problem.noise:
        ends = {"low": [-size for size in problem.noise], "high": problem.noise}
        inputs["noise"] = {"shape": [STEPS, len(problem.noise)], **ends, "to_plant": "observation"}
    if problem.drive:
        inputs["drive"] = {"shape": [STEPS], "range": list(problem.drive), "to_plant": "options"}
    return {
        "model": {"path": str(path)},
        "plant": {"python": problem.make, "steps": STEPS, "rate": f"{problem.rate} Hz"},
        "inputs": inputs,
        "signals": {"x": {"from": problem.signal, "unit": "1"}},
        "limits": {"requirement": problem.holds.format(problem.bound)},
    }


def with_neurofuzz(problem, seed, budget):
    """Return the tests, the episodes with start-up and confirmation, the seconds, and whether the plain loop agrees.

    The whole batch that held the violation counts, and the clock runs from before the target is loaded.
    """
    last = []

    def listener(event):
        if isinstance(event, Tested):
            last[:] = [event]
        if isinstance(event, Found):
            ended.append(time.process_time())
            raise Falsified

    with tempfile.TemporaryDirectory() as folder:
        keys, ended, began = target_keys(problem, folder), [], time.process_time()
        target = nf.load(keys)
        with suppress(Falsified):
            nf.fuzz(target, Path(folder) / "run", tests=budget, seed=seed, listener=listener, report=False)
        seconds = (ended or [time.process_time()])[0] - began
    (event,) = last
    worst = target.space.split(event.batch.x[[event.results.limit_scores[:, 0].argmax()]])
    is_violated = bool(ended) and Simulator(problem)({name: each[0] for name, each in worst.items()}) > problem.bound
    # The probes are run once more than the runner knows, to check reset().
    return event.tests, target.runner.calls + target.runner.model.most_probes, seconds, is_violated


def falsify(arguments):
    print("| Problem | Tool | Falsified | Median episodes | Median seconds |\n|---|---|---|---|---|")
    ratios, budget, seeds = [], arguments.budget, range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    with_neurofuzz(PROBLEMS["tremor"], 0, 20)  # imports
    for name, problem in ((name, each) for name, each in PROBLEMS.items() if arguments.only in name):
        results = {}
        for label, (optimiser, points) in {} if arguments.alone else RIVALS.items():
            if points == 10 or problem.noise or problem.drive:
                runs = np.array(
                    [with_taliro(problem, optimiser, points, seed, budget, problem.bound) for seed in seeds]
                )
                results[label] = (runs[:, 2] > problem.bound).sum(), *np.median(runs[:, :2], 0)
        runs = np.array([with_neurofuzz(problem, seed, budget) for seed in seeds])
        tests, episodes, seconds = np.median(runs[:, :3], 0)
        for label, (found, spent, took) in results.items():
            print(f"| {name} | {label} | {found} | {spent:.0f} | {took:.2f} |")
        print(
            f"| {name} | neurofuzz | {runs[:, 3].sum():.0f} | {tests:.0f} ({episodes:.0f}) | {seconds:.2f} |",
            flush=True,
        )
        if results:
            best = max(results.values(), key=lambda each: (each[0], -each[1]))
            ratios.append([tests / best[1], episodes / best[1], seconds / best[2]])
    if ratios:
        print(
            "Median ratio to the best rival: {:.2f} in tests, {:.2f} in all episodes, {:.2f} in time".format(
                *np.median(ratios, 0)
            )
        )


def bounds(arguments):
    for name, problem in ((name, each) for name, each in PROBLEMS.items() if arguments.only in name):
        print(f"{name}: {with_taliro(problem, 'UniformRandom', 10, 1000, 1000, 1e9)[2]:.4g}", flush=True)


def speed(arguments):
    """Both run the same episodes of 200 steps, in turn. Ours is a whole search, with its limits and its records."""
    example = PROBLEMS["beta, recovery"].policy
    cases = {
        "Two equations in Python": ({"python": Tremor}, Tremor, PROBLEMS["tremor"].policy, 4000),
        "Pendulum-v1": ({"id": "Pendulum-v1"}, lambda: gym.make("Pendulum-v1"), linear([0, -9, -0.8], -2, 2), 1000),
        "The example, as a vector environment": ({"python": BETA["Populations"]}, BETA["Population"], example, 3000),
    }
    print("| Plant | Plain loop | Search | Ratio |\n|---|---|---|---|")
    for name, (plant, make, policy, tests) in cases.items():
        env, session, rates = make(), open_session(policy.SerializeToString()), []
        shape = [200, *env.observation_space.shape]
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(policy, path := Path(folder) / "policy.onnx")
            keys = {
                "model": {"path": str(path)},
                "plant": plant | {"steps": 200, "rate": "20 Hz"},
                "inputs": {"noise": {"shape": shape, "range": [-0.05, 0.05], "to_plant": "observation"}},
                "signals": {"x": {"from": "action[:, 0]", "unit": "1"}},
                "limits": {"peak": "abs(x) <= 5"},
            }
            target, rng = nf.load(keys), np.random.default_rng(0)
            for seed in range(3):
                began = time.process_time()
                for episode in range(100):
                    plain_episode(env, session, 200, episode, None, rng.uniform(-0.05, 0.05, shape).astype("f4"))
                middle = time.process_time()
                run = nf.fuzz(target, tests=tests, seed=seed, report=False)
                rates.append([100 / (middle - began), run.summary.tests / (time.process_time() - middle)])
        plain, ours = np.median(rates, 0)
        print(f"| {name} | {plain:,.0f} | {ours:,.0f} | {np.median([b / a for a, b in rates]):.1f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["falsify", "speed", "bounds"])
    parser.add_argument("--budget", type=int, default=300, help="episodes for each search")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the problems whose names hold this")
    parser.add_argument("--alone", action="store_true", help="leave the other tools out")
    given = parser.parse_args()
    with threadpool_limits(1):
        globals()[given.what](given)

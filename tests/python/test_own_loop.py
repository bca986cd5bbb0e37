"""What a script does between the model and `RaCoM.step`, on two ranks."""

from support.scripts import mpirun, results_of


def own_loop_job():
    import copy

    import torch
    import torch.nn.functional as F

    import mqgnn

    torch.manual_seed(0)
    x, y = torch.randn(8, 3), torch.tensor([0, 0, 0, 1, 1, 1, 1, 0])
    weights, own = torch.tensor([1.0, 9.0]), slice(3, 8) if mqgnn.rank() else slice(0, 3)

    def clip(model):
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.01)

    def error(loss, after=None, in_hook=None, **options):
        """How far two steps end from those of one process on the whole batch."""
        model = torch.nn.Linear(3, 2)
        racom = mqgnn.RaCoM(torch.optim.SGD(model.parameters(), 1), model, **options)
        plain = copy.deepcopy(model)
        alone = torch.optim.SGD(plain.parameters(), 1)
        if in_hook:
            racom.optimizer.register_step_pre_hook(lambda *_: in_hook(model))
        model(x).sum().backward()  # As for a saliency map, which takes no step.
        for _ in range(2):
            model.zero_grad(set_to_none=False)
            loss(model(x[own]), y[own]).backward()
            if after:
                after(model)
            racom.step(share=len(y[own]) / len(y))
            alone.zero_grad()
            loss(plain(x), y).backward()
            if in_hook or options:
                clip(plain)
            alone.step()
        racom.drain()
        return (model.weight - plain.weight).abs().max().item()

    def each(out, labels):
        return F.cross_entropy(out, labels, weights, reduction="none")

    cases = {
        "weighted": lambda: error(torch.nn.CrossEntropyLoss(weights)),
        "reduced by sum": lambda: error(torch.nn.CrossEntropyLoss(reduction="sum")),
        "summed": lambda: error(lambda out, labels: each(out, labels).sum() + out.mean()),
        "clipped": lambda: error(F.cross_entropy, clip),
        "mean": lambda: error(lambda out, labels: each(out, labels).mean()),
        "divided": lambda: error(lambda out, labels: each(out, labels).sum() / len(out)),
        "stacked": lambda: error(lambda out, _: torch.stack([out.mean(), out.exp().mean()]).sum()),
        "clip": lambda: error(F.cross_entropy, clip=0.01),
        "hook": lambda: error(F.cross_entropy, in_hook=clip),
    }
    results = {}
    for name, case in cases.items():
        try:
            results[name] = case()
        except mqgnn.InputError as refused:
            results[name] = str(refused)
    return results


def test_a_loop_of_ones_own_takes_the_steps_of_one_process_or_is_refused(tmp_path):
    for found in results_of(own_loop_job, tmp_path, start=mpirun(2)):
        for name in ("weighted", "reduced by sum", "summed"):
            assert "reduction='none'" in found.pop(name)
        assert "pass clip=NORM" in found.pop("clipped")
        assert max(found.values()) < 1e-5, found

def test_doctor_names_each_fix(run, bed):
    code, out, _ = run("doctor", "--kubeconfig", bed.user())
    assert (code, "Ask for the opskit-reader role" in out, "No provider is set" in out) == (
        0,
        True,
        True,
    )
    code, out, _ = run(
        "doctor", "--kubeconfig", bed.kubeconfig(cluster={"server": "https://127.0.0.1:1"})
    )
    assert (code, "Check the network" in out) == (1, True)

"""The signing script in docs/receiving.md must produce the page's test vectors, and `verify` must accept them."""

import re
import subprocess

from conftest import BIN_DIRECTORY, REPOSITORY_ROOT

GUIDE = (REPOSITORY_ROOT / "docs/receiving.md").read_text()


def find_code_block(language, substring):
    (block,) = (text for text in re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL) if substring in text)
    return block


def test_the_signing_script_and_verify_agree_with_the_test_vectors(tmp_path):
    request, signing_script = find_code_block("http", "webhook-signature"), find_code_block("sh", "openssl dgst")
    (tmp_path / "body.json").write_text(request.split("\n\n")[1].strip())
    standard, prefixed = subprocess.check_output(["sh", "-ec", signing_script], cwd=tmp_path, text=True).split()
    assert f"webhook-signature: v1,{standard}\n" in request
    assert f",v1={prefixed}\n" in request

    secret = re.search(r"whsec_\w+", signing_script)[0]
    command = [BIN_DIRECTORY / "hookwright", "verify", "request", "--secret", secret]
    for text, expected_exit_code in ((request, 0), (request.replace("Refunds", "Refundz"), 1)):
        (tmp_path / "request").write_text(text)
        assert subprocess.run(command, cwd=tmp_path, check=False).returncode == expected_exit_code

#!/usr/bin/env bash
# Writes image.tar: the machine's busybox as testbed.invalid/busybox:1. With no command it is the pause image.
set -euo pipefail

mkdir -p image/root/{bin,www}
cd image
cp "$(command -v busybox)" root/bin/busybox
for program in sh sleep httpd nc; do ln -s busybox "root/bin/$program"; done
echo ok >root/www/index.html
tar -C root -cf layer.tar bin www

read -r digest _ < <(sha256sum layer.tar)
architecture=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
cat >config.json <<END
{"os": "linux", "architecture": "$architecture",
 "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "86400"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$digest"]}}
END
echo '[{"Config": "config.json", "RepoTags": ["testbed.invalid/busybox:1"], "Layers": ["layer.tar"]}]' >manifest.json
tar -cf ../image.tar manifest.json config.json layer.tar
cd ..
rm -r image

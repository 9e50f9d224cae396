#!/bin/sh
# A FlexVolume driver. Its volumes are empty, and can be mounted on any node that has it.
case $1 in
init) echo '{"status": "Success", "capabilities": {"attach": false}}' ;;
mount) mkdir -p "$2" && mount --no-mtab -t tmpfs volume "$2" && echo '{"status": "Success"}' ;;
unmount) umount --no-mtab "$2" && echo '{"status": "Success"}' ;;
*) echo '{"status": "Not supported"}' && exit 1 ;;
esac

#!/bin/sh
# Installs or upgrades the agent as a service, on a Jetson or any Debian or Ubuntu machine.
# Run it as root from a copy of the source. It keeps the results and settings that are there.
set -eu
umask 022

here=$(cd "$(dirname "$0")" && pwd)
prefix=/opt/diascreen
state=/var/lib/diascreen
camera=/srv/camera

if [ "$(id -u)" -ne 0 ]; then
    echo "Run this as root: sudo $0" >&2
    exit 1
fi

apt-get update
apt-get install --yes python3-venv
extras=""
if [ -e /etc/nv_tegra_release ]; then
    apt-get install --yes python3-libnvinfer
    extras="[tensorrt]"
    # JetPack's TensorRT comes from apt, so the environment must see the system's packages.
    python3 -m venv --system-site-packages "$prefix"
else
    python3 -m venv "$prefix"
fi
"$prefix/bin/pip" install --upgrade pip
# Without the eager upgrade, a package of the system's that was built for another NumPy could stay in use.
"$prefix/bin/pip" install --upgrade --upgrade-strategy eager "$here/../..$extras"

id diascreen >/dev/null 2>&1 || useradd --system --user-group --home-dir "$state" --shell /usr/sbin/nologin diascreen
for group in video render; do
    if getent group "$group" >/dev/null; then
        usermod --append --groups "$group" diascreen
    fi
done
install -d -m 0700 -o diascreen -g diascreen "$state"
if [ ! -e "$state/config.toml" ]; then
    [ -d "$camera" ] || install -d -m 2770 -g diascreen "$camera"
    echo "watch = '$camera'" >"$state/config.toml"
    chmod 0644 "$state/config.toml"
fi

# As root, a command would leave files in the home that the service cannot read.
cat >/usr/local/bin/edge-agent <<WRAPPER
#!/bin/sh
exec sudo -u diascreen env DIASCREEN_HOME=$state $prefix/bin/edge-agent "\$@"
WRAPPER
chmod 0755 /usr/local/bin/edge-agent

install -m 0644 "$here/diascreen-agent.service" /etc/systemd/system/
systemctl daemon-reload
systemctl enable diascreen-agent
systemctl restart diascreen-agent

echo "The agent runs. Its settings are in $state/config.toml. Next:"
echo "  edge-agent login NAME     opens its page to the network"
echo "  edge-agent enroll TOKEN   joins a hub"
echo "  edge-agent doctor         checks the device"

# Boots one container. Usage: boot.sh CGROUP IMAGE LAB NAME PORT
set -eu
cgroup=$1 image=$2 lab=$3 name=$4 port=$5

if [ $$ != 1 ]; then
    # The cgroup is how `lab down` finds exactly these processes. The namespaces take all
    # mounts with them, and show nspawn a unified cgroup tree on any machine.
    echo $$ > "$cgroup/cgroup.procs"
    exec unshare --fork --pid --mount --mount-proc --cgroup sh "$0" "$@"
fi

mount -t cgroup2 none /sys/fs/cgroup
mount -t tmpfs none /run
mkdir /run/image /run/changes /run/work /run/root
mount --bind "$image" /run/image
mount -t overlay -o lowerdir=/run/image,upperdir=/run/changes,workdir=/run/work none /run/root

cd /run/root
install -D -m 600 "$lab/host_key" etc/lab/host_key
install -m 644 "$lab/key.pub" etc/lab/key.pub
install -m 755 "$(dirname "$0")/stand_ins.py" usr/local/bin/lab-chat
echo "127.0.0.1 localhost $name" > etc/hosts
mkdir etc/systemd/system/ssh.socket.d
cat > etc/systemd/system/ssh.socket.d/lab.conf <<CONF
[Socket]
ListenStream=
ListenStream=127.0.0.1:$port
CONF
cd /

# The socket is opened out here, so it works although the container has no network.
# 133 means that the container asked to reboot.
until systemd-socket-activate --listen "127.0.0.1:$port" \
    systemd-nspawn --directory /run/root --machine "$name" --boot --private-network \
    --keep-unit --register no --console read-only --link-journal no --resolv-conf off --timezone off
do
    [ $? = 133 ] || exit 1
done

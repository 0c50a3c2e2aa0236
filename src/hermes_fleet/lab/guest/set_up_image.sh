# Runs once, inside the new base image.

# Hermes runs as `agent`. `deploy` is there to reach it through sudo.
for user in agent deploy; do
    useradd --create-home --shell /bin/bash "$user"
    echo "$user ALL=(ALL) NOPASSWD: ALL" > "/etc/sudoers.d/$user"
done

# Each lab brings its own keys, and hands sshd a socket from outside.
rm /etc/ssh/ssh_host_* /etc/hostname
truncate --size 0 /etc/machine-id
cat > /etc/ssh/sshd_config.d/lab.conf <<CONF
HostKey /etc/lab/host_key
AuthorizedKeysFile /etc/lab/key.pub
PasswordAuthentication no
LogLevel VERBOSE
CONF
systemctl disable ssh.service
systemctl enable ssh.socket
systemctl mask console-getty.service apt-daily.timer apt-daily-upgrade.timer

cat > /etc/systemd/system/lab-stand-ins.service <<UNIT
[Unit]
Description=Stand-ins for Telegram and the model

[Service]
ExecStart=/usr/local/bin/lab-chat --serve
User=nobody

[Install]
WantedBy=multi-user.target
UNIT
systemctl enable lab-stand-ins.service

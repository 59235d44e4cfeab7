import { quote } from "../../lib/shell.js";

/** Settings that override the lab's own. Connections that are open keep the old ones. */
export const configureSshd = (lab, number, ...lines) =>
  lab.onHost(
    number,
    `printf '%s\\n' ${lines.map(quote).join(" ")} >/etc/ssh/sshd_config.d/00-test.conf; systemctl restart ssh`,
  );

/** A user whose sudo asks for the password. */
export const addSudoUser = (user, password, shell = "/bin/bash") =>
  `useradd -m -G sudo -s ${shell} ${user}; printf '%s\\n' ${quote(`${user}:${password}`)} | chpasswd -c SHA512`;

export const authorize = (user, publicKey) =>
  `install -d -o ${user} -m 700 ~${user}/.ssh; echo ${quote(publicKey)} >>~${user}/.ssh/authorized_keys`;

/** Slipway runs at the switch's address. */
export const SHUT_OUT_SLIPWAY = "iptables -A INPUT -s 198.18.0.1 -p tcp -j DROP";

export const NOISE = "login: cannot find name for group ID 4242";

/** Login scripts that talk on both streams, a strict umask, and nothing to be run from /tmp. */
export const makeAwkward = (user) => `
  printf '%s\\n' 'printf "${NOISE}"; echo "${NOISE}" >&2; umask 077' >~${user}/.bashrc
  echo 'echo "${NOISE}"' >/etc/ssh/sshrc
  echo 'Defaults umask=0077' >/etc/sudoers.d/umask
  sed -i /^Subsystem/d /etc/ssh/sshd_config
  mount -t tmpfs -o noexec,size=16m tmpfs /tmp`;

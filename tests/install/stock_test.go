//go:build slow

package install

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/tests/internal/debian"
)

// repository puts the .deb in an apt repository. That also has Debian's kernel
// package, which the agent downloads, since the host has no network.
const repository = `make -sC source dist
	mkdir repository
	cd repository
	cp ../source/dist/*.deb .
	apt-get download -qq linux-image-cloud-amd64 $(apt-cache depends linux-image-cloud-amd64 | sed -n 's/^ *Depends: //p')
	for deb in *.deb; do
		dpkg-deb -f "$deb"
		printf 'Filename: ./%s\nSize: %s\nSHA256: %.64s\n\n' "$deb" "$(stat -c %s "$deb")" "$(sha256sum "$deb")"
	done >Packages`

const (
	hostIsReady = "pacer host list | grep -w ready"
	noGuests    = `test -z "$(virsh list --all --name)"`
)

// firstChoice finds the packages in a Depends field, without versions or alternatives.
var firstChoice = regexp.MustCompile(`(?:^|, )([a-z0-9.+-]+)`)

// TestAStockHost follows the operator's guide on a Debian host with systemd, cgroup v2 and AppArmor.
func TestAStockHost(t *testing.T) {
	w := newWorkshop(t)
	w.copySource(t)
	w.sh(t, repository)
	packages := []string{"apparmor", "dnsmasq-base"}
	for _, match := range firstChoice.FindAllStringSubmatch(w.sh(t, "dpkg-deb -f repository/pacer_*.deb Depends"), -1) {
		packages = append(packages, match[1])
	}
	m := boot(t, debian.CloudImage(t, packages...))
	m.receive(t, filepath.Join(w.dir, "repository"), "/srv/repository")
	contains(t, m.sh(t, "stat -fc %T /sys/fs/cgroup; aa-enabled"), "cgroup2fs", "Yes")

	_ = t.Run("installing", m.install) && t.Run("jobs", m.runJobs) && t.Run("a lease", m.lease) && t.Run("a VM image", m.startVM) &&
		t.Run("recovering", m.recoverServer) && t.Run("rebooting", m.reboot) && t.Run("purging", m.purge)
	if denied := m.sh(t, "journalctl -o cat _TRANSPORT=kernel + _TRANSPORT=audit | grep DENIED || true"); denied != "" {
		t.Errorf("AppArmor refused:\n%s", denied)
	}
	if t.Failed() {
		t.Log(m.sh(t, "journalctl -n 200 -u 'pacer-*' -u libvirtd"))
	}
}

func (m machine) install(t *testing.T) {
	m.sh(t, `echo 'deb [trusted=yes] copy:/srv/repository ./' >/etc/apt/sources.list
		apt-get update -qq
		apt-get install -qq /srv/repository/pacer_*.deb
		test ! -e /var/lib/pacer  # nothing has started

		systemctl enable --now pacer-server
		pacer cluster status
		systemctl restart pacer-server
		pacer cluster status

		echo 'join: /var/lib/pacer/join-token' >>/etc/pacer/agent.yaml
		echo 'memory: 500MiB' >>/etc/pacer/agent.yaml  # for one guest at a time
		echo 'allow-network: [default]' >>/etc/pacer/agent.yaml
		virsh net-start default
		virsh net-autostart default
		systemctl enable --now pacer-agent`)
	m.until(t, hostIsReady)
	contains(t, m.sh(t, "pacer doctor"), "Pacer will use the host's")
}

// runJobs has a paced job take the memory of a best-effort one, which is in a container image.
func (m machine) runJobs(t *testing.T) {
	patient := answer[api.Job](t, m, `mkdir -p root/bin && cp /bin/busybox root/bin && tar -cf root.tar -C root .
		pacer image import tools root.tar >&2
		printf 'pear\napple\n' >fruit
		pacer run --json --detach --image tools --input fruit --output sorted -- busybox sh -c 'sleep 30; sort -o sorted fruit'`)
	m.await(t, patient, `"state": "running"`)

	paced := answer[api.Job](t, m, `pacer run --json --detach --deadline 100s --work 15s --finish at -- \
		sh -c 'for i in $(seq 50); do n=0; while [ $n -lt 400 ]; do n=$((n + 1)); done; echo $i/50 >$PACER_PROGRESS; done'`)
	m.await(t, patient, `"suspended": true`)
	m.await(t, paced, `"state": "running"`)
	domain := m.sh(t, "virsh list --name | head -n 1")
	contains(t, domain, string(paced.ID))
	contains(t, m.sh(t, `cd /proc/$(pgrep -u libvirt-qemu qemu-system); cat attr/current cgroup`), "libvirt-", "(enforce)", "0::/machine.slice/")
	m.until(t, `grep '^[0-9]' /sys/fs/cgroup/machine.slice/machine-qemu*/libvirt/cpu.max`)
	m.sh(t, "systemctl restart pacer-agent libvirtd")

	paced = answer[api.Job](t, m, "pacer job wait --json "+string(paced.ID))
	t.Logf("it used %s of CPU, and ended %s before its deadline", paced.CPUTime, paced.Deadline.Sub(*paced.FinishedAt))
	patient = answer[api.Job](t, m, "pacer job wait --json "+string(patient.ID))
	if !*paced.OnTime || paced.Attempts != 1 || patient.Attempts != 1 {
		t.Errorf("each should have run once, and the first on time:\n%+v\n%+v", paced, patient)
	}
	contains(t, m.sh(t, "pacer job outputs "+string(patient.ID)+"; cat sorted"), "apple\npear\n")
}

// lease has a guest on libvirt's default network, which runs on while the package is replaced.
func (m machine) lease(t *testing.T) {
	id := string(answer[api.Lease](t, m, "pacer lease create --json --detach --end 1h --cpus 0.5 --network default").ID)
	m.until(t, "pacer lease list | grep 192.168.122.")
	m.sh(t, `before=$(pgrep 'pacer|qemu')
		apt-get install -qq --reinstall pacer
		test "$(pgrep 'pacer|qemu')" = "$before"`)
	m.until(t, `echo 'ping -c 1 192.168.122.1' | pacer lease console `+id+` | grep '1 packets received'`)
	m.sh(t, "pacer lease end "+id)
	m.until(t, noGuests)
}

// startVM shows that QEMU may open an image below an overlay. The disk has only a boot sector, which halts.
func (m machine) startVM(t *testing.T) {
	job := answer[api.Job](t, m, `truncate -s 16M disk
		echo 'type=linux, bootable' | sfdisk --quiet disk
		printf '\364\353\375' | dd of=disk conv=notrunc status=none
		pacer image import halt disk >&2
		pacer run --json --detach --image halt -- true`)
	m.until(t, "virsh list --state-running --name | grep "+string(job.ID))
	m.sh(t, "pacer job cancel "+string(job.ID))
	m.until(t, noGuests)
}

func (m machine) recoverServer(t *testing.T) {
	contains(t, m.sh(t, "systemctl stop pacer-server; ! pacer cluster recover 2>&1"), "sudo -u pacer")
	m.sh(t, `runuser -u pacer -- pacer cluster recover
		systemctl start pacer-server`)
}

func (m machine) reboot(t *testing.T) {
	m.sh(t, "touch /run/first-boot; systemd-run --on-active=2 systemctl reboot")
	m.until(t, "test ! -e /run/first-boot; "+hostIsReady)
	contains(t, m.sh(t, "pacer run -- uname"), "Linux")
}

func (m machine) purge(t *testing.T) {
	m.sh(t, `apt-get purge -qq pacer
		test -z "$(pgrep -x pacer)"
		test ! -e /etc/pacer
		test ! -e /var/cache/pacer
		test -s /var/lib/pacer/ca.pem`)
}

// await returns when a job's JSON has a phrase. It fails if the job ends first.
func (m machine) await(t *testing.T, job api.Job, phrase string) {
	t.Helper()
	m.until(t, fmt.Sprintf(`pacer job show --json %s >shown; grep -e '%s' -e '"finished_at": "' shown`, job.ID, phrase))
	if shown := m.sh(t, "cat shown"); !strings.Contains(shown, phrase) {
		t.Fatalf("it ended without %s:\n%s", phrase, shown)
	}
}

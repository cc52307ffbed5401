//go:build slow

package install

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

// machine is an emulated computer. It can reach nothing, and is reached by SSH on loopback.
type machine struct {
	dir  string
	port int
}

// seed makes a key, and a NoCloud source that lets it in as root.
const seed = `ssh-keygen -q -t ed25519 -N '' -f key
	mkdir seed
	cd seed
	echo 'instance-id: stock' >meta-data
	printf '#cloud-config\ndisable_root: false\nssh_authorized_keys: ["%s"]\n' "$(cat ../key.pub)" >user-data`

// hardware has a clock that counts instructions, a nanosecond for each. By the real clock the machine is some ten
// times slower, and a guest emulated inside it would spend nearly all its time on timer interrupts.
const hardware = `-nodefaults -display none -serial stdio -vga std
	-machine q35 -accel tcg -icount shift=0 -rtc clock=vm -cpu Nehalem,+rdrand -m 3G
	-drive file=disk,if=virtio,cache=unsafe
	-drive file.driver=vvfat,file.dir=seed,file.label=CIDATA,file.floppy=on,format=raw,if=virtio,readonly=on
	-nic user,model=virtio,restrict=on,hostfwd=tcp:127.0.0.1:%d-:22`

// boot starts a machine from a cloud image, which it leaves unchanged. It is switched off when t ends.
func boot(t *testing.T, image string) machine {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	check(t, free.Close())
	m := machine{dir: t.TempDir(), port: free.Addr().(*net.TCPAddr).Port}
	workshop{dir: m.dir}.sh(t, `qemu-img create -q -f qcow2 -b "$IMAGE" -F qcow2 disk 8G`+"\n"+seed, "IMAGE="+image)

	var console bytes.Buffer
	qemu := exec.Command("qemu-system-x86_64", strings.Fields(fmt.Sprintf(hardware, m.port))...)
	qemu.Dir, qemu.Stdout, qemu.Stderr = m.dir, &console, &console
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // for a test that times out
	check(t, qemu.Start())
	t.Cleanup(func() {
		_, _ = qemu.Process.Kill(), qemu.Wait() // which reports the kill
		if t.Failed() {
			t.Logf("the end of its console:\n%s", console.Bytes()[max(0, console.Len()-4000):])
		}
	})
	m.until(t, "cloud-init status --wait")
	return m
}

// ssh returns a command that runs a script as root.
func (m machine) ssh(script string) *exec.Cmd {
	cmd := exec.Command("ssh", "-F", "none", "-i", "key", "-p", fmt.Sprint(m.port), "-o", "BatchMode=yes", "-o", "ConnectTimeout=60",
		"-o", "StrictHostKeyChecking=accept-new", "-o", "UserKnownHostsFile=known", "-o", "LogLevel=error", "root@127.0.0.1", "set -eu\n"+script)
	cmd.Dir = m.dir
	return cmd
}

// sh returns what a script prints on stdout. It must succeed.
func (m machine) sh(t *testing.T, script string) string {
	t.Helper()
	cmd := m.ssh(script)
	cmd.Stderr = t.Output()
	printed, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, printed)
	}
	return string(printed)
}

// until runs a script again and again, until it succeeds.
func (m machine) until(t *testing.T, script string) {
	t.Helper()
	const patience = 20 * time.Minute // it ends a hang, and measures nothing
	for giveUp := time.Now().Add(patience); ; time.Sleep(15 * time.Second) {
		said, err := m.ssh(script).CombinedOutput()
		if err == nil {
			return
		}
		if time.Now().After(giveUp) {
			t.Fatalf("gave up waiting for %s: %v\n%s", script, err, said)
		}
	}
}

// receive copies a directory's files to one on the machine.
func (m machine) receive(t *testing.T, from, to string) {
	t.Helper()
	archive, err := exec.CommandContext(t.Context(), "tar", "-cC", from, ".").Output()
	check(t, err)
	unpack := m.ssh("mkdir -p " + to + " && tar -xoC " + to)
	unpack.Stdin, unpack.Stderr = bytes.NewReader(archive), t.Output()
	check(t, unpack.Run())
}

// answer decodes what a script prints.
func answer[T any](t *testing.T, m machine, script string) (value T) {
	t.Helper()
	check(t, json.Unmarshal([]byte(m.sh(t, script)), &value))
	return value
}

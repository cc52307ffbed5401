//go:build slow

package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/tests/internal/debian"
	"github.com/pacer-vm/pacer/tests/internal/rig"
)

func TestAVMImageRunsAJobOnItsOwnKernel(t *testing.T) {
	t.Parallel()
	user := newTenant(t, rig.NewDev(t).Start())
	user.pacer(0, "image import debian "+debian.CloudImage(t))
	user.write("numbers", numbers(1000), 0o644)
	job := user.job(3, "run --image debian --deadline 7m --work 40s --finish at --scratch 2G --input numbers --output out", sh(`
		mkdir out; (cat /proc/1/comm; wc -l <numbers; df -BG --output=size /) >out/facts
		sleep 1000 & for i in $(seq 40); do head -c 4M /dev/zero | md5sum; echo $i/40 >$PACER_PROGRESS; done; exit 3`)...)
	user.wantText(user.read("out/facts"), "systemd\n1000\n", " 3G")
	spare := job.Deadline.Sub(*job.FinishedAt)
	t.Logf("it used %s, and had %s to spare", job.CPUTime, spare)
	if job.Progress != 1 || job.Attempts != 1 || spare < 0 {
		t.Errorf("%+v", job)
	}
}

func TestAVMImageIsLeasedWithSSHAndAConsole(t *testing.T) {
	t.Parallel()
	user := onANetwork(t)
	user.pacer(0, "image import debian "+debian.CloudImage(t))
	inside := func(words ...string) string {
		cmd := exec.CommandContext(t.Context(), user.wrapper[0], append(user.wrapper[1:], words...)...)
		cmd.Dir = user.dir
		said, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v: %s", words[0], err, said)
		}
		return string(said)
	}
	inside("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key")

	lease := user.lease("lease create --end 20m --image debian --network lab --ssh-key key.pub")
	user.wantText(inside(strings.Fields("ssh -F none -i key -o StrictHostKeyChecking=no -o UserKnownHostsFile=known debian@"+lease.Address+" whoami")...), "debian\n")
	user.typeOnConsole(lease.ID, "echo $USER-$((6*7))", "root-42")
	if ended := user.lease("lease end " + string(lease.ID)); ended.State != api.Succeeded || ended.Reason != "" {
		t.Errorf("%+v", ended)
	}
}

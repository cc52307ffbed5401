package guest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// runProgram runs the task to its end. It calls started once, even if the
// program cannot be started.
func runProgram(task protocol.Task, logs *logs, watch func() io.Writer, started func()) protocol.Exit {
	pid, err := start(task, logs, watch)
	started()
	if err != nil {
		return failedToStart(task.Command[0], err)
	}
	status := reapUntil(pid)
	_ = unix.Kill(-1, unix.SIGKILL) // what it left running would keep its streams open

	exit := protocol.Exit{Code: status.ExitStatus()}
	if status.Signaled() {
		exit.Code, exit.Signal = 128+int(status.Signal()), unix.SignalName(status.Signal())
	}
	exit.OutOfMemory = exit.Code != 0 && ranOutOfMemory()
	return exit
}

func start(task protocol.Task, logs *logs, watch func() io.Writer) (pid int, err error) {
	env := append([]string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root"}, task.Env...)
	env = append(env, "PACER_PROGRESS="+progressPipe)
	for _, entry := range env {
		if path, ok := strings.CutPrefix(entry, "PATH="); ok {
			err = os.Setenv("PATH", path) // where exec.Command looks
		}
	}
	if err != nil {
		return 0, err
	}
	stdout, err := logs.pipe(protocol.Stdout, watch())
	if err != nil {
		return 0, err
	}
	defer stdout.Close()
	stderr, err := logs.pipe(protocol.Stderr, watch())
	if err != nil {
		return 0, err
	}
	defer stderr.Close()

	cmd := exec.Command(task.Command[0], task.Command[1:]...)
	if errors.Is(cmd.Err, exec.ErrDot) { // the tenant's own PATH has "."
		cmd.Err = nil
	}
	cmd.Env, cmd.Stdout, cmd.Stderr = env, stdout, stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	return cmd.Process.Pid, nil
}

// failedToStart uses a shell's exit codes.
func failedToStart(command string, err error) protocol.Exit {
	if !errors.Is(err, exec.ErrNotFound) && !errors.Is(err, fs.ErrNotExist) {
		return protocol.Exit{Code: 126, Error: fmt.Sprintf("cannot run %s: %v", command, err)}
	}
	if _, err := os.Stat(command); err == nil && strings.Contains(command, "/") {
		return protocol.Exit{Code: 127, Error: command + ": its interpreter or dynamic loader is not found in the guest"}
	}
	return protocol.Exit{Code: 127, Error: command + ": command not found in the guest"}
}

// reapUntil is init's only wait loop. A separate reaper of orphans would steal
// the program's status from exec.Cmd.Wait.
func reapUntil(program int) unix.WaitStatus {
	for {
		var status unix.WaitStatus
		if pid, _ := unix.Wait4(-1, &status, 0, nil); pid == program {
			return status
		}
	}
}

func ranOutOfMemory() bool {
	counters, err := os.ReadFile("/proc/vmstat")
	return err == nil && strings.Contains(string(counters), "\noom_kill ") && !strings.Contains(string(counters), "\noom_kill 0\n")
}

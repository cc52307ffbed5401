package pack

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/pacer-vm/pacer/internal/programs"
)

func findSqfstar() (string, error) {
	program, err := programs.Find("sqfstar")
	if err != nil {
		return "", fmt.Errorf("%w; install the package squashfs-tools, version 4.5 or later", err)
	}
	return program, nil
}

// squash makes a squashfs at path of the wrapper in the tar that write produces.
func squash(ctx context.Context, path string, write func(io.Writer) error) (err error) {
	program, err := findSqfstar()
	if err != nil {
		return err
	}
	ctx, kill := context.WithCancel(ctx)
	defer kill()
	cmd := exec.CommandContext(ctx, program, "-quiet", "-no-progress", "-exit-on-error", "-force",
		"-comp", "lz4", // an emulated guest pays dearly for anything slower
		"-mem", "64M", "-processors", "2", "-mkfs-time", "0",
		"-no-duplicates", // seeking them is quadratic in files of one size: minutes for 200,000
		"-noI",           // for reroot
		path)
	var output tailBuffer
	// Not the caller's environment, where SOURCE_DATE_EPOCH would change the result.
	cmd.Stdout, cmd.Stderr, cmd.Env = &output, &output, []string{"LC_ALL=C"}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			os.Remove(path)
		}
	}()

	buffered := bufio.NewWriterSize(stdin, bufferSize)
	if err = write(buffered); err == nil {
		err = buffered.Flush()
	}
	if err != nil && !errors.Is(err, syscall.EPIPE) { // with a broken pipe, sqfstar knows why
		kill()
		_ = cmd.Wait() // it can only say that it was killed
		return err
	}
	stdin.Close()
	if failure := cmd.Wait(); failure != nil {
		return explain(failure, strings.Join(strings.Fields(string(output)), " "))
	}
	if err != nil {
		return err
	}
	return reroot(path)
}

// explain recovers a lack of room from sqfstar's words, or from its signal's.
func explain(failure error, output string) error {
	said := strings.ToLower(output + " " + failure.Error())
	for words, cause := range map[string]error{
		"no space left": syscall.ENOSPC, "quota exceeded": syscall.EDQUOT,
		"file too large": syscall.EFBIG, "file size limit": syscall.EFBIG,
	} {
		if strings.Contains(said, words) {
			return fmt.Errorf("running sqfstar: %w", cause)
		}
	}
	return fmt.Errorf("running sqfstar: %w: %q", failure, output)
}

// tailBuffer keeps the end of what is written to it.
type tailBuffer []byte

func (w *tailBuffer) Write(p []byte) (int, error) {
	const most = 1000
	*w = append(*w, p...)
	*w = (*w)[max(len(*w)-most, 0):]
	return len(p), nil
}

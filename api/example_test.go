package api_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// This sorts a file within ten minutes, on the cluster that $PACER_CONFIG names.
func Example() {
	if err := sortOnTime(context.Background(), "pear\napple\n"); err != nil {
		log.Fatal(err)
	}
}

func sortOnTime(ctx context.Context, text string) error {
	config, err := api.LoadConfig(os.Getenv("PACER_CONFIG"))
	if err != nil {
		return err
	}
	client, err := api.NewClient(config)
	if err != nil {
		return err
	}
	defer client.Close()

	blob, err := client.Upload(ctx, io.NewSectionReader(strings.NewReader(text), 0, int64(len(text))))
	if err != nil {
		return err
	}
	answer, err := client.Submit(ctx, "", api.JobSpec{
		Command:  []string{"sort", "-o", "sorted", "fruit"},
		Inputs:   []api.File{{Name: "fruit", Blob: blob}},
		Outputs:  []string{"sorted"},
		Deadline: time.Now().Add(10 * time.Minute),
		Work:     5, // CPU-seconds
	})
	if err != nil {
		return err
	}
	if !answer.Accepted { // answer.EarliestDeadline is the counter-offer, if there is one
		return fmt.Errorf("refused: %s", answer.Reason)
	}

	job := *answer.Job
	for id := job.ID; !job.State.Final(); {
		// Retry carries the wait through the loss of a server.
		job, err = api.Retry(ctx, time.Minute, func() (api.Job, error) { return client.Wait(ctx, id, api.MaxWait) })
		if err != nil {
			return err
		}
	}
	if job.State != api.Succeeded {
		return fmt.Errorf("job %s %s: %s", job.ID, job.State, job.Reason)
	}
	fmt.Println("on time:", *job.OnTime)
	return client.Output(ctx, job.ID, job.Outputs[0], os.Stdout)
}

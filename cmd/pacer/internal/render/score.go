package render

import (
	"fmt"

	"github.com/pacer-vm/pacer/admission/predict"
	"github.com/pacer-vm/pacer/api"
)

// Score prints how well a log's run times were predicted.
func (c *Console) Score(score predict.Score) {
	rows := [][]string{
		{"jobs scored", fmt.Sprintf("%d, after the first tenth", score.Jobs)},
		{"R² in seconds", fmt.Sprintf("%.3f, against %.3f for the mean of the user's last two jobs", score.R2, score.LastTwoR2)},
		{"R² in log seconds", fmt.Sprintf("%.3f", score.LogR2)},
		{"the bound", fmt.Sprintf("covers %.1f%%, and is %s on average", 100*score.Coverage, api.CPUTime(score.MeanBound))},
	}
	if score.MeanRequest > 0 {
		rows = append(rows, []string{"the request", fmt.Sprintf("is %s on average", api.CPUTime(score.MeanRequest))})
	}
	c.Table(rows)
}

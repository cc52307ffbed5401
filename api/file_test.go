package api

import (
	"encoding/json"
	"testing"
)

func TestAFilesNameSurvivesJSON(t *testing.T) {
	for name, want := range map[string]string{
		"a<é":     `{"name":"a\u003cé","digest":"d","size_bytes":1,"executable":true}`,
		"caf\xe9": `{"name":"caf\ufffd","name_base64":"Y2Fm6Q==","digest":"d","size_bytes":1,"executable":true}`,
	} {
		file := File{Name: name, Blob: Blob{Digest: "d", Size: 1}, Executable: true}
		text, err := json.Marshal(file)
		if err != nil || string(text) != want {
			t.Errorf("%q is written as %s, %v", name, text, err)
		}
		var again File
		if err := json.Unmarshal(text, &again); err != nil || again != file {
			t.Errorf("%q is read as %+v, %v", name, again, err)
		}
	}
}

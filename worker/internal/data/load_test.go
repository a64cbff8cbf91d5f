package data

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/polaunch/polaunch/internal/fault"
	"github.com/polaunch/polaunch/internal/must"
	"github.com/polaunch/polaunch/internal/synced"
)

// write saves files, given as name then content, in one folder, and returns the first one's path.
func write(t testing.TB, files ...string) string {
	t.Helper()
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		content := []byte(files[i+1])
		if strings.HasSuffix(files[i], ".gz") {
			var packed bytes.Buffer
			w := gzip.NewWriter(&packed)
			_, _ = w.Write(content)
			_ = w.Close()
			content = packed.Bytes()
		}
		if err := os.WriteFile(filepath.Join(dir, files[i]), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, files[0])
}

func sample(t testing.TB, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func mustLoad(t testing.TB, spec Spec) (train, test *Set) {
	t.Helper()
	sets, err := Load(spec, Requirements{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return sets.Train, sets.Test
}

func infer(path string, schema Schema) (*Set, error) {
	return LoadInference(path, nil, Spec{}, schema, nil, nil)
}

func everySample(s *Set) []int {
	samples := make([]int, s.Len())
	for i := range samples {
		samples[i] = i
	}
	return samples
}

// show returns a whole set's features and labels.
func show(s *Set) string {
	features, labels := make([]float32, s.Len()*s.Schema().Features), make([]float32, s.Len())
	if s.Features(features, everySample(s)); !s.Labelled() {
		return fmt.Sprintf("%.4g", features)
	}
	for i := range labels {
		labels[i] = s.Label(i)
	}
	return fmt.Sprintf("%.4g %v", features, labels)
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if fault.KindOf(err) != fault.Input || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want bad input with %q", err, want)
	}
}

func TestEveryFormatGivesTheSameSamples(t *testing.T) {
	const table = "1,-2,3,2\n4,5,-6,0\n7,8,9,1\n-10,11,12,2\n"
	paths := []string{
		write(t, "plain.csv", table),
		write(t, "header.csv.gz", "a,b,c,kind\n"+table),
		write(t, "pandas.csv", ",Label,a,b,c\n0,2.0,1,-2,3\n1,0.0,4,5,-6\n2,1.0,7,8,9\n3,2.0,-10,11,12\n"),
		write(t, "x.npy.gz", sample(t, "X_train.npy"), "y.npy", sample(t, "y_train.npy")),
		write(t, "all.npz.gz", sample(t, "unnamed.npz")),
		"testdata/X_train.npy", "testdata/table.npy", "testdata/by_column.npy", "testdata/unnamed.npz", "testdata/words.npz",
	}
	fingerprints := map[string]bool{}
	for _, path := range paths {
		raw, _ := mustLoad(t, Spec{Train: path, Normalize: None})
		if got, want := show(raw), "[1 -2 3 4 5 -6 7 8 9 -10 11 12] [2 0 1 2]"; got != want {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
		train, test := mustLoad(t, Spec{Train: path, Test: path})
		fingerprints[train.Fingerprint()], fingerprints[test.Fingerprint()] = true, true
	}
	other, _ := mustLoad(t, Spec{Train: write(t, "other.csv", strings.Replace(table, "9,1", "9,0", 1))})
	if len(fingerprints) != 1 || fingerprints[other.Fingerprint()] {
		t.Errorf("got the fingerprints %v, and %s with another label", fingerprints, other.Fingerprint())
	}
}

func TestStandardizationComesFromTheTrainingSet(t *testing.T) {
	train, test := mustLoad(t, Spec{
		Train: write(t, "train.csv", "time,y,fixed\n1700000001,0.5,0.1\n1700000003,-2,0.1\n"),
		Test:  write(t, "test.csv", "id,FIXED,y,time\nfirst,9,3,1700000005\n"),
		Label: "y", Task: Regression,
	})
	if got := show(train) + show(test); got != "[-1 1] [1 -1][3] [3]" || train.Schema().Outputs() != 1 {
		t.Errorf("got %s", got)
	}
}

func TestIgnoredColumns(t *testing.T) {
	path := write(t, "t.csv", "id,x,kind,note\nfirst,1,a,\nsecond,2,b,fine\n")
	train, test := mustLoad(t, Spec{Train: path, Test: path, Ignore: []string{"ID", "note"}})
	if got := show(train) + show(test); got != "[-1 1] [0 1][-1 1] [0 1]" {
		t.Errorf("got %s", got)
	}
	for want, spec := range map[string]Spec{
		"lists the label":    {Train: path, Label: "kind", Ignore: []string{"kind"}},
		"did you mean note?": {Train: path, Ignore: []string{"notes"}},
		"has no header":      {Train: write(t, "t.csv", "5,6,a\n"), Ignore: []string{"id"}},
		"numbered 1 to 4":    {Train: "testdata/table.npy", Ignore: []string{"5"}},
	} {
		_, err := Load(spec, Requirements{}, nil)
		wantError(t, err, want)
	}
}

const (
	idxImages = "\x00\x00\x08\x03\x00\x00\x00\x02\x00\x00\x00\x03\x00\x00\x00\x03" + "\x00\x00\x00\x00\x00\x00\x00\x33\xff" + "\x66\x00\x00\x00\x00\x00\x00\x00\x00"
	idxLabels = "\x00\x00\x08\x01\x00\x00\x00\x02\x01\x00"
)

func TestLabelsAreFoundInASyncedCopy(t *testing.T) {
	folder := synced.Folder{Original: filepath.Join(t.TempDir(), "absent"), Copy: filepath.Dir(write(t, "images", idxImages, "labels", idxLabels))}
	for _, variable := range folder.Variables() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	train, _ := mustLoad(t, Spec{Train: filepath.Join(folder.Original, "images")})
	if got := show(train); !strings.HasSuffix(got, " [1 0]") {
		t.Errorf("got %s, want the labels [1 0]", got)
	}
}

func TestImagesAreDividedBy255(t *testing.T) {
	train, _ := mustLoad(t, Spec{Train: write(t, "t10k-images-idx3-ubyte", idxImages, "t10k-labels-idx1-ubyte.gz", idxLabels)})
	const pixels = "[0 0 0 0 0 0 0 0.2 1 0.4 0 0 0 0 0 0 0 0]"
	if got := show(train); got != pixels+" [1 0]" {
		t.Errorf("got %s", got)
	}
	for _, path := range []string{write(t, "new-images", idxImages), write(t, "new.csv", "0,0,0,0,0,0,0,51,255\n102,0,0,0,0,0,0,0,0\n")} {
		if set, err := infer(path, train.Schema()); err != nil || show(set) != pixels {
			t.Errorf("%s: %v, or other pixels", path, err)
		}
	}
	train, test := mustLoad(t, Spec{Train: "testdata/keras.npz", Test: "testdata/keras.npz"})
	if got := show(test); train.Len() != 4 || !strings.HasPrefix(got, "[0.5176 0.5608 0.6039 0.6471") || !strings.HasSuffix(got, "0.9922] [1 2]") {
		t.Errorf("got %d samples, and the test set %s", train.Len(), got)
	}
}

func TestClassesAreNumberedInSortedOrder(t *testing.T) {
	for labels, want := range map[string]string{
		"10 2 0 1 3 4 5 6 7 8 9": "[0 1 2 3 4 5 6 7 8 9 10]",
		"1 -1 1.0 +1":            "[-1 1]",
		"dog cat None NA":        "[None cat dog]",
		"had hAd":                "[hAd had]",
		"a A":                    "[A a]",
		"K 10 2 A":               "[2 10 A K]",
	} {
		train, _ := mustLoad(t, Spec{Train: write(t, "t.csv", "x,y\n0,"+strings.ReplaceAll(labels, " ", "\n0,")), Task: Classification})
		if got := fmt.Sprint(train.Schema().Classes); got != want {
			t.Errorf("%s: got %s, want %s", labels, got, want)
		}
	}
}

func TestInferenceWithAStoredSchema(t *testing.T) {
	var schema Schema
	if err := json.Unmarshal([]byte(sample(t, "schema-1.json")), &schema); err != nil {
		t.Fatal(err)
	}
	for content, want := range map[string]string{"b,a\n1,3\n": "[2 0]", "a,kind,b\n1,dog,3\n": "[-2 0] [1]", "3,1\n": "[2 0]", "3,1,dog\n": "[2 0] [1]",
		"a,b,kind\n,1,Dog\n3,1,\n3,1,cow\n": "[0 0 2 0 2 0] [1 NaN -2]", "a,b,kind\n3,1,?\n": "[2 0]"} {
		set, err := infer(write(t, "new.csv", content), schema)
		if err != nil || show(set) != want {
			t.Errorf("%q: %v, or not %s", content, err, want)
		}
	}
	for content, want := range map[string]string{"a,c\n1,3\n": `no column "b"`, "1,2,3,4\n": "has 4 columns", "a,b\n1,2\nbig,3\n": `:3: column "a": "big" is not a number`} {
		_, err := infer(write(t, "new.csv", content), schema)
		wantError(t, err, want)
	}
	_, err := infer("testdata/X_train.npy", schema)
	wantError(t, err, "has 4 columns, and the training data has 2")
	for edit, want := range map[[2]string]string{{"[2,7]", "[2]"}: "damaged", {`"format":1`, `"format":3`}: "has format 3"} {
		if err := json.Unmarshal([]byte(strings.Replace(sample(t, "schema-1.json"), edit[0], edit[1], 1)), &schema); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestBadTrainingData(t *testing.T) {
	csv := func(content string) Spec { return Spec{Train: write(t, "t.csv", content)} }
	prices := "x,price\n"
	for i := range 40 {
		prices += fmt.Sprintf("1,%d.5\n", i)
	}
	for want, spec := range map[string]Spec{
		"cannot read missing.csv: no such file":                {Train: "missing.csv"},
		"is a folder":                                          {Train: "testdata"},
		"the built-in sets are":                                {Train: "builtin:iris"},
		"did you mean label?":                                  {Train: DigitsTrain, Label: "lable"},
		`t.csv:3: column "x": "1O" is not a number`:            csv("x,y\n1,a\n1O,b\n3,a\n"),
		`t.csv:3: column "x": "1e39" is too large`:             csv("x,y\n1,a\n1e39,b\n"),
		`t.csv:3: column "y": the label "l" is not a number`:   csv("x,y\n1,0\n2,l\n3,1\n4,1\n"),
		`t.csv:42: column "price": "free" is not a number`:     csv(prices + "2,free\n"),
		`t.csv:2: column "y": the label "cat" is spelled "Cat`: csv("x,y\n1,cat\n2,Cat\n3,dog\n"),
		`"01/02/2024" may have the day or the month first`:     csv("at,y\n01/02/2024,a\n03/02/2024,b\n"),
		"save the file as UTF-8":                               csv("x,y\nn\xe9,a\nn\xe9,b\nno,a\n"),
		"no row has a label":                                   csv("x,y\n1,\n2,?\n"),
		"set data.task to regression":                          {Train: write(t, "t.csv", prices), Task: Classification},
		"every sample has the label":                           csv("x,y\n1,a\n2,a\n"),
		"has no column to learn from":                          csv("y\n1\n2\n"),
		"column 2 has no name":                                 csv("x,,y\n1,2,a\n"),
		`more than one column named "x"`:                       csv("x,x,y\n1,2,a\n"),
		"train-labels-idx1-ubyte":                              {Train: write(t, "train-images-idx3-ubyte", idxImages)},
		"name the file of images":                              {Train: write(t, "train-labels-idx1-ubyte", idxLabels)},
		"y_train.npy":                                          {Train: write(t, "X_train.npy", sample(t, "X_train.npy"))},
		"has 2 labels":                                         {Train: write(t, "x", sample(t, "X_train.npy"), "y", idxLabels)},
		`row 0, element 0 (both from 0): "+Inf"`:               {Train: write(t, "x", strings.Replace(sample(t, "X_train.npy"), "\x80\x3f", "\x80\x7f", 1), "y", sample(t, "y_train.npy"))},
		"has no named columns":                                 {Train: "testdata/table.npy", Label: "y"},
		"but the arrays in":                                    {Train: "testdata/words.npz", Label: "y"},
		"is not a number, as the column":                       {Train: "testdata/words.npz", Task: Regression},
		"pickled.npz[y] holds pickled":                         {Train: "testdata/pickled.npz"},
		"use argmax":                                           {Train: "testdata/one_hot.npz"},
	} {
		_, err := Load(spec, Requirements{}, nil)
		wantError(t, err, want)
	}
}

func TestInstancesShareOneDecodedCopy(t *testing.T) {
	blobs := map[string][]byte{}
	share := func(key string, fill func(io.Writer) error) (blob []byte, err error) {
		if blobs[key] == nil {
			blobs[key], err = Share(nil).Blob(key, fill)
		}
		return blobs[key], err
	}
	spec := Spec{Train: DigitsTrain, Test: DigitsTest}
	first := must.Get(Load(spec, Requirements{}, share))
	second, err := Load(spec, Requirements{}, share)
	train, test := second.Train, second.Test
	if err != nil || len(blobs) != 2 || &first.Train.features[0] != &train.features[0] {
		t.Fatalf("got %d blobs, %v, or a copy", len(blobs), err)
	}
	if schema := train.Schema(); train.Len() != 1442 || test.Len() != 355 || schema.Features != 64 || schema.Outputs() != 10 {
		t.Errorf("got %d and %d samples of %+v", train.Len(), test.Len(), schema)
	}
}

func TestPredictionsHaveProbabilitiesAndIDsAndStayText(t *testing.T) {
	for training, want := range map[string]string{
		"x,y\n1,-1\n2,\"a, b\"\n3,=1+1\n4,=1+1\n":     "prediction,probability_-1,probability_=1+1,\"probability_a, b\",row_id\n'=1+1,0,0.5,0.5,'@7\n",
		"x,y\n1,100.5\n2,300.5\n3,100.25\n4,300.75\n": "prediction,row_id\n-99824.45,'@7\n",
	} {
		train, _ := mustLoad(t, Spec{Train: write(t, "t.csv", training)})
		var out strings.Builder
		p := must.Get(must.Get(infer(write(t, "new.csv", "row_id,x\n@7,1\n"), train.Schema())).NewPredictions(&out))
		must.Do(t, errors.Join(p.Write([]float32{-999, 2, 2}), p.Close()))
		if out.String() != want {
			t.Errorf("got %q", &out)
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add("a,b,label\n1,2,x\n3,4,y\n", "b,a\n5,6\n")
	f.Add(",a,b\n0,1,2\n1,3,4\n", sample(f, "table.npy"))
	f.Add("id,at,to,w,ok,y\n1,2024-01-01 10:00,13/01/2024,a,yes,1.5\n2,,14/02/2025,b,no,2\n3,2024-03-01,,a,,7\n", "w,ok,at,to\nc,1,,\n")
	f.Add(sample(f, "by_column.npy"), "1,2,3\n")
	f.Fuzz(func(t *testing.T, training, other string) {
		sets, err := Load(Spec{Train: write(t, "train", training)}, Requirements{}, nil)
		if set := sets.Train; err == nil {
			if text := show(set); strings.Contains(text, "NaN") || strings.Contains(text, "Inf") {
				t.Errorf("got %s", text)
			}
			if set, err = infer(write(t, "other", other), set.Schema()); err == nil {
				show(set)
			}
		}
		if err != nil && fault.KindOf(err) != fault.Input {
			t.Errorf("%v is not marked as bad input", err)
		}
	})
}

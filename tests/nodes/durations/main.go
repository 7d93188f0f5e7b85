// Answers each line of input, a JSON number or string, with what Go's time package makes of that duration.
package main

import (
	"encoding/json"
	"os"
	"time"
)

func main() {
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	in.UseNumber()
	for {
		var question, answer any
		if in.Decode(&question) != nil {
			return
		}
		switch question := question.(type) {
		case json.Number:
			nanoseconds, _ := question.Int64()
			answer = time.Duration(nanoseconds).String()
		case string:
			if duration, err := time.ParseDuration(question); err == nil {
				answer = int64(duration)
			}
		}
		out.Encode(answer)
	}
}

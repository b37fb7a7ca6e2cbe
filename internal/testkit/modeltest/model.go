package modeltest

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
)

// Done ends the model's last answer.
const Done = "TURN-IS-OVER"

// A turn is what the model does next: it calls the tool if there is one, and else says the text.
type turn struct {
	tool string
	args object
	text string
}

var (
	orderPattern = regexp.MustCompile(`(RUN|READ)<<(.*?)>>`)
	// resultPattern finds where a tool's result starts in each API's request.
	resultPattern = regexp.MustCompile(`"(?:tool_result|function_call_output|functionResponse)"|"role":"tool"`)
)

// tools gives the argument that takes the command or the path, by each agent's name for the tool.
var tools = map[string][][2]string{
	"RUN":  {{"Bash", "command"}, {"bash", "command"}, {"run_shell_command", "command"}, {"exec_command", "cmd"}, {"shell_command", "command"}},
	"READ": {{"Read", "file_path"}, {"read", "filePath"}, {"read_file", "file_path"}, {"view", "path"}},
}

func nextTurn(body []byte) turn {
	var request any
	_ = json.Unmarshal(body, &request)
	var sorted strings.Builder
	encoder := json.NewEncoder(&sorted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(request)
	text := sorted.String()
	orders := orderPattern.FindAllStringSubmatchIndex(text, -1)
	if orders == nil {
		return turn{text: Done}
	}
	last := orders[len(orders)-1]
	if resultPattern.MatchString(text[last[1]:]) {
		return turn{text: "result: " + lastResult(request) + " " + Done}
	}
	var subject string
	_ = json.Unmarshal([]byte(`"`+text[last[4]:last[5]]+`"`), &subject)
	for _, tool := range tools[text[last[2]:last[3]]] {
		if strings.Contains(text, `"name":"`+tool[0]+`"`) {
			args := object{tool[1]: subject}
			if strings.EqualFold(tool[0], "bash") {
				args["description"] = "as ordered"
			}
			return turn{tool: tool[0], args: args}
		}
	}
	return turn{text: "no tool"} // as when an agent asks for a title
}

// lastResult returns a tool's, as JSON.
func lastResult(value any) (result string) {
	var inner []any
	switch value := value.(type) {
	case []any:
		inner = value
	case object:
		if value["type"] == "tool_result" || value["role"] == "tool" || value["type"] == "function_call_output" || value["functionResponse"] != nil {
			text, _ := json.Marshal([]any{value["content"], value["output"], value["functionResponse"]})
			return string(text)
		}
		for _, member := range value {
			inner = append(inner, member)
		}
	}
	for _, each := range inner {
		if found := lastResult(each); found != "" {
			result = found
		}
	}
	return result
}

// answerAsModel reports whether the request was for a model.
func answerAsModel(w http.ResponseWriter, r *http.Request, body []byte) bool {
	var events []object
	switch path, next := r.URL.Path, nextTurn(body); {
	case strings.HasSuffix(path, "/v1/messages"):
		events = anthropicEvents(next)
	case strings.HasSuffix(path, "/responses"):
		events = responsesEvents(next)
	case strings.HasSuffix(path, "/chat/completions"):
		events = chatEvents(next)
	case strings.HasSuffix(path, ":streamGenerateContent"):
		events = []object{geminiReply(next, r)}
	case strings.HasSuffix(path, ":generateContent"):
		reply(w, http.StatusOK, geminiReply(turn{text: `{"complexity_reasoning": "", "complexity_score": 1, "next_speaker": "user"}`}, r))
		return true
	default:
		return false
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		if kind, isNamed := event["type"]; isNamed {
			fmt.Fprintf(w, "event: %s\n", kind)
		}
		fmt.Fprintf(w, "data: %s\n\n", asJSON(event))
	}
	if strings.HasSuffix(r.URL.Path, "/chat/completions") {
		fmt.Fprint(w, "data: [DONE]\n\n")
	}
	return true
}

func asJSON(value object) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func callID() string { return "call_" + rand.Text() }

func anthropicEvents(next turn) []object {
	block, delta, stop := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": next.text}, "end_turn"
	if next.tool != "" {
		block = object{"type": "tool_use", "id": callID(), "name": next.tool, "input": object{}}
		delta, stop = object{"type": "input_json_delta", "partial_json": asJSON(next.args)}, "tool_use"
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	return []object{
		{"type": "message_start", "message": object{"id": callID(), "type": "message", "role": "assistant", "model": "stand-in", "content": []object{}, "usage": usage}},
		{"type": "content_block_start", "index": 0, "content_block": block},
		{"type": "content_block_delta", "index": 0, "delta": delta},
		{"type": "content_block_stop", "index": 0},
		{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": usage},
		{"type": "message_stop"},
	}
}

func responsesEvents(next turn) []object {
	id := callID()
	item := object{"type": "message", "id": id, "role": "assistant", "content": []object{{"type": "output_text", "text": next.text}}}
	delta := object{"type": "response.output_text.delta", "item_id": id, "delta": next.text}
	if next.tool != "" {
		item = object{"type": "function_call", "id": id, "call_id": id, "name": next.tool, "arguments": asJSON(next.args), "status": "completed"}
		delta = object{"type": "response.function_call_arguments.delta", "item_id": id, "output_index": 0, "delta": ""}
	}
	response := object{"id": callID(), "created_at": 1, "model": "stand-in", "usage": object{"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}}
	return []object{
		{"type": "response.created", "response": response},
		{"type": "response.output_item.added", "output_index": 0, "item": item}, delta,
		{"type": "response.output_item.done", "output_index": 0, "item": item},
		{"type": "response.completed", "response": response},
	}
}

func chatEvents(next turn) []object {
	delta, stop := object{"role": "assistant", "content": next.text}, "stop"
	if next.tool != "" {
		call := object{"index": 0, "id": callID(), "type": "function", "function": object{"name": next.tool, "arguments": asJSON(next.args)}}
		delta, stop = object{"role": "assistant", "tool_calls": []object{call}}, "tool_calls"
	}
	return []object{{"id": callID(), "object": "chat.completion.chunk", "model": CopilotModel, "created": 1, "choices": []object{{"index": 0, "delta": delta, "finish_reason": stop}}}}
}

func geminiReply(next turn, r *http.Request) object {
	part := object{"text": next.text}
	if next.tool != "" {
		part = object{"functionCall": object{"name": next.tool, "args": next.args}}
	}
	answer := object{"candidates": []object{{"content": object{"role": "model", "parts": []object{part}}, "finishReason": "STOP"}}}
	if strings.HasPrefix(r.URL.Path, "/v1internal") {
		return object{"response": answer}
	}
	return answer
}

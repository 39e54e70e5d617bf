;; This joins QuickJS to the host. stagehost build fills it in as a Go template, merges it with the engine, and puts the
;; bundle at $data. That holds the lengths of the script and of its source map, the name "plugin.js", and from byte 32 those two.
;;
;; The engine passes each JavaScript value as a handle, which its receiver must free.
(module
  (import "engine" "memory" (memory 1))
  (import "engine" "wasm_malloc" (func $malloc (param i32) (result i32)))
  (import "engine" "wasm_free" (func $free (param i32)))
  (import "engine" "qjs_init" (func $init (result i32)))
  (import "engine" "qjs_set_max_stack_size" (func $set_max_stack_size (param i32)))
  (import "engine" "qjs_set_promise_rejection_handler" (func $set_rejection_handler (param i32)))
  (import "engine" "qjs_run_gc" (func $run_gc))
  (import "engine" "qjs_set_gc_threshold" (func $set_gc_threshold (param i32)))
  (import "engine" "qjs_eval" (func $eval (param i32 i32 i32 i32) (result i32)))
  (import "engine" "qjs_call" (func $call (param i32 i32 i32 i32) (result i32)))
  (import "engine" "qjs_execute_pending_job" (func $execute_job (result i32)))
  (import "engine" "qjs_is_exception" (func $is_exception (param i32) (result i32)))
  (import "engine" "qjs_get_exception" (func $get_exception (result i32)))
  (import "engine" "qjs_get_undefined" (func $undefined (result i32)))
  (import "engine" "qjs_dup_value" (func $dup_value (param i32) (result i32)))
  (import "engine" "qjs_free_value" (func $free_value (param i32)))
  (import "engine" "qjs_new_host_function" (func $new_function (param i32 i32 i32) (result i32)))
  (import "engine" "qjs_new_number" (func $new_number (param f64) (result i32)))
  (import "engine" "qjs_new_string" (func $new_string (param i32 i32) (result i32)))
  (import "engine" "qjs_new_uint8_array" (func $new_bytes (param i32 i32) (result i32)))
  (import "engine" "qjs_get_float64" (func $get_number (param i32) (result f64)))
  (import "engine" "qjs_get_string_len" (func $get_string (param i32 i32) (result i32)))
  (import "engine" "qjs_free_cstring" (func $free_string (param i32)))
  (import "engine" "qjs_get_array_buffer" (func $get_buffer (param i32 i32) (result i32)))

  (import "wasi_snapshot_preview1" "fd_write" (func $fd_write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "poll_oneoff" (func $poll_oneoff (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "random_get" (func $random_get (param i32 i32) (result i32)))

  (import "extism:host/env" "alloc" (func $block_alloc (param i64) (result i64)))
  (import "extism:host/env" "free" (func $block_free (param i64)))
  (import "extism:host/env" "length" (func $block_length (param i64) (result i64)))
  (import "extism:host/env" "input_offset" (func $input_offset (result i64)))
  (import "extism:host/env" "output_set" (func $output_set (param i64 i64)))
  (import "extism:host/env" "log_debug" (func $log_debug (param i64)))
  (import "extism:host/env" "log_info" (func $log_info (param i64)))
  (import "extism:host/env" "log_warn" (func $log_warn (param i64)))
  (import "extism:host/env" "log_error" (func $log_error (param i64)))
  (import "extism:host/user" "bulk_load" (func $bulk_load (param i64 i32 i32)))
  (import "extism:host/user" "bulk_store" (func $bulk_store (param i64 i32 i32)))
  {{- range .Imports}}
  (import "extism:host/user" "{{.}}" (func $host_{{.}} (param i64) (result i64)))
  {{- end}}

  (global $data i32 (i32.const {{.DataAddress}}))
  ;; $scratch is 128 bytes for arguments and results.
  (global $scratch (mut i32) (i32.const 0))
  (global $run (mut i32) (i32.const 0))
  (global $track_rejection (mut i32) (i32.const 0))

  ;; The script is a function of $native. It outputs the description, and returns the function for stagehost_run.
  (func (export "stagehost_describe") (result i32)
    (local $name i32)
    (local $script i32)
    (local.set $name (i32.add (global.get $data) (i32.const 8)))
    (global.set $scratch (call $malloc (i32.const 128)))
    (drop (call $init))
    (call $set_max_stack_size (i32.const 524288)) ;; half of what the engine is linked with
    (call $set_rejection_handler (i32.const 1))
    (local.set $script (call $checked
      (call $eval (i32.add (global.get $data) (i32.const 32)) (i32.load (global.get $data)) (local.get $name) (i32.const 0))))
    (i32.store (global.get $scratch) (call $new_function (local.get $name) (i32.const 9) (i32.const 2)))
    (global.set $run (call $checked (call $call (local.get $script) (call $undefined) (i32.const 1) (global.get $scratch))))
    ;; Every pass starts from here, and a small one should not have to collect.
    (call $run_gc)
    (call $set_gc_threshold (i32.const 16777216))
    (i32.const 0))

  (func (export "stagehost_run") (result i32)
    (drop (call $checked (call $call (global.get $run) (call $undefined) (i32.const 0) (i32.const 0))))
    (i32.const 0))

  ;; $checked crashes for an exception that the script could not report itself.
  (func $checked (param $value i32) (result i32)
    (if (call $is_exception (local.get $value))
      (then (call $crash (call $get_exception))))
    (local.get $value))

  (func $crash (param $text i32)
    (i32.store (global.get $scratch) (call $get_string (local.get $text) (i32.add (global.get $scratch) (i32.const 4))))
    (drop (call $fd_write (i32.const 2) (global.get $scratch) (i32.const 1) (i32.add (global.get $scratch) (i32.const 8))))
    (unreachable))

  (func $to_block (param $text i32) (result i64)
    (local $bytes i32)
    (local $length i32)
    (local $block i64)
    (local.set $bytes (call $get_string (local.get $text) (global.get $scratch)))
    (local.set $length (i32.load (global.get $scratch)))
    (local.set $block (call $block_alloc (i64.extend_i32_u (local.get $length))))
    (call $bulk_store (local.get $block) (local.get $bytes) (local.get $length))
    (call $free_string (local.get $bytes))
    (local.get $block))

  ;; $from_block frees the block.
  (func $from_block (param $block i64) (result i32)
    (local $bytes i32)
    (local $length i32)
    (local.set $length (i32.wrap_i64 (call $block_length (local.get $block))))
    (local.set $bytes (call $malloc (local.get $length)))
    (call $bulk_load (local.get $block) (local.get $bytes) (local.get $length))
    (call $block_free (local.get $block))
    (call $new_string (local.get $bytes) (local.get $length))
    (call $free (local.get $bytes)))

  (func $output (param $block i64)
    (call $output_set (local.get $block) (call $block_length (local.get $block))))

  (func $random_bytes (param $count i32) (result i32)
    (local $bytes i32)
    (local.set $bytes (call $malloc (local.get $count)))
    (if (call $random_get (local.get $bytes) (local.get $count))
      (then (unreachable)))
    (call $new_bytes (local.get $bytes) (local.get $count))
    (call $free (local.get $bytes)))

  ;; $sleep subscribes to the monotonic clock.
  (func $sleep (param $millis f64)
    (memory.fill (global.get $scratch) (i32.const 0) (i32.const 48))
    (i32.store offset=16 (global.get $scratch) (i32.const 1))
    (i64.store offset=24 (global.get $scratch) (i64.trunc_sat_f64_u (f64.mul (local.get $millis) (f64.const 1e6))))
    (drop (call $poll_oneoff
      (global.get $scratch) (i32.add (global.get $scratch) (i32.const 48)) (i32.const 1) (i32.add (global.get $scratch) (i32.const 80)))))

  (func $encode (param $text i32) (result i32)
    (local $bytes i32)
    (local.set $bytes (call $get_string (local.get $text) (global.get $scratch)))
    (call $new_bytes (local.get $bytes) (i32.load (global.get $scratch)))
    (call $free_string (local.get $bytes)))

  (func $decode (param $buffer i32) (result i32)
    (call $new_string (call $get_buffer (local.get $buffer) (global.get $scratch)) (i32.load (global.get $scratch))))

  (func $run_jobs
    (local $ran i32)
    (loop $next
      (local.set $ran (call $execute_job))
      (br_if $next (i32.gt_s (local.get $ran) (i32.const 0))))
    (if (i32.lt_s (local.get $ran) (i32.const 0))
      (then (call $crash (call $get_exception)))))

  (func $source_map (result i32)
    (call $new_string
      (i32.add (i32.add (global.get $data) (i32.const 33)) (i32.load (global.get $data))) ;; the script ends in a zero
      (i32.load offset=4 (global.get $data))))

  ;; $native takes the number of a function, as in native.ts, and its argument.
  (func $native (export "host_call") (param $name i32) (param $name_length i32) (param $this i32) (param $count i32) (param $arguments i32) (result i32)
    (local $n i32)
    (local $argument i32)
    (local $request i64)
    (local.set $n (i32.trunc_sat_f64_s (call $get_number (i32.load (local.get $arguments)))))
    (if (i32.gt_s (local.get $count) (i32.const 1))
      (then (local.set $argument (i32.load offset=4 (local.get $arguments)))))

    (if (i32.eq (local.get $n) (i32.const 0)) (then (return (call $from_block (call $input_offset)))))
    (if (i32.eq (local.get $n) (i32.const 1)) (then (call $output (call $to_block (local.get $argument)))))
    (if (i32.eq (local.get $n) (i32.const 2)) (then (call $crash (local.get $argument))))
    (if (i32.eq (local.get $n) (i32.const 3)) (then (return (call $random_bytes (i32.trunc_sat_f64_u (call $get_number (local.get $argument)))))))
    (if (i32.eq (local.get $n) (i32.const 4)) (then (call $sleep (call $get_number (local.get $argument)))))
    (if (i32.eq (local.get $n) (i32.const 5)) (then (return (call $encode (local.get $argument)))))
    (if (i32.eq (local.get $n) (i32.const 6)) (then (return (call $decode (local.get $argument)))))
    (if (i32.eq (local.get $n) (i32.const 7)) (then (call $run_jobs)))
    (if (i32.eq (local.get $n) (i32.const 8)) (then (return (call $source_map))))
    (if (i32.eq (local.get $n) (i32.const 9)) (then (global.set $track_rejection (call $dup_value (local.get $argument)))))
    (if (i32.eq (local.get $n) (i32.const 10)) (then (call $log_debug (call $to_block (local.get $argument)))))
    (if (i32.eq (local.get $n) (i32.const 11)) (then (call $log_info (call $to_block (local.get $argument)))))
    (if (i32.eq (local.get $n) (i32.const 12)) (then (call $log_warn (call $to_block (local.get $argument)))))
    (if (i32.eq (local.get $n) (i32.const 13)) (then (call $log_error (call $to_block (local.get $argument)))))
    (if (i32.lt_s (local.get $n) (i32.const 14)) (then (return (call $undefined))))

    (local.set $request (call $to_block (local.get $argument)))
    (call $from_block (call $call_import (i32.sub (local.get $n) (i32.const 14)) (local.get $request)))
    (call $block_free (local.get $request)))

  (func $call_import (param $index i32) (param $request i64) (result i64)
    {{- range $index, $name := .Imports}}
    (if (i32.eq (local.get $index) (i32.const {{$index}})) (then (return (call $host_{{$name}} (local.get $request)))))
    {{- end}}
    (unreachable))

  (func (export "host_promise_rejection") (param $promise i32) (param $reason i32) (param $is_handled i32)
    (local $arguments i32)
    (local.set $arguments (call $malloc (i32.const 12)))
    (i32.store (local.get $arguments) (local.get $promise))
    (i32.store offset=4 (local.get $arguments) (local.get $reason))
    (i32.store offset=8 (local.get $arguments) (call $new_number (f64.convert_i32_s (local.get $is_handled))))
    (call $free_value (call $call (global.get $track_rejection) (call $undefined) (i32.const 3) (local.get $arguments)))
    (call $free_value (local.get $promise))
    (call $free_value (local.get $reason))
    (call $free (local.get $arguments)))

  ;; The time zone is UTC, the host has its own time limit, and a bundle loads no module.
  (func (export "host_get_timezone_offset") (param i32 i32) (result i32) (i32.const 0))
  (func (export "host_interrupt") (result i32) (i32.const 0))
  (func (export "host_module_normalize") (param i32 i32) (result i32) (i32.const 0))
  (func (export "host_module_load") (param i32 i32) (result i32) (i32.const 0)))

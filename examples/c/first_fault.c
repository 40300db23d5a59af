/* Prints the worst fault of a candidate model: first_fault REFERENCE.onnx CANDIDATE.onnx */
#include <onnxray/onnxray.h>

#include <stdio.h>

int main(int count, char **paths) {
  oxr_model *reference = NULL, *candidate = NULL;
  oxr_report *report = NULL;
  oxr_error error = {"name two models"};
  int status = 2;
  if (count != 3 || oxr_model_load(paths[1], &reference, &error) ||
      oxr_model_load(paths[2], &candidate, &error) ||
      oxr_sbs(reference, candidate, NULL, NULL, &report, &error)) {
    (void)fprintf(stderr, "%s\n", error.message);
  } else {
    const oxr_finding *worst = oxr_report_finding(report, 0);
    if (worst && worst->is_fault)
      printf("%s: %s\n", worst->nodes[0] ? worst->nodes[0] : "the model", worst->message);
    status = (int)oxr_report_verdict(report);
  }
  oxr_report_free(report);
  oxr_model_free(candidate);
  oxr_model_free(reference);
  return status;
}

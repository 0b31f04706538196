/** Every operator that can run on the host, by domain and name. */

import { ML_DOMAIN, type SourceNode } from "../../graph/source.ts";
import type { HostOperator, HostOperatorTable } from "./host-operator.ts";
import { MAPS } from "./maps.ts";
import { HOST_SEQUENCES } from "./sequences.ts";
import { CONVERSIONS, MICROSOFT_TEXT, TEXT } from "./text.ts";

/** The domain of the nodes that `strings.ts` adds. */
export const CONVERSION_DOMAIN = "tensorkiln.strings";

/** Those that never become generated code, in the order of the table in the documentation. */
export const HOST_FAMILIES: readonly { title: string; domain: string; operators: HostOperatorTable }[] = [
  { title: "Strings", domain: "", operators: TEXT },
  { title: "Maps", domain: ML_DOMAIN, operators: MAPS },
  { title: "Strings", domain: "com.microsoft", operators: MICROSOFT_TEXT },
];

const OPERATORS: ReadonlyMap<string, HostOperator> = new Map(
  [
    ...HOST_FAMILIES,
    { domain: "", operators: HOST_SEQUENCES },
    { domain: CONVERSION_DOMAIN, operators: CONVERSIONS },
  ].flatMap(({ domain, operators }) =>
    Object.entries(operators).map(([name, operator]) => [`${domain} ${name}`, operator]),
  ),
);

export const findHostOperator = ({ domain, operator }: SourceNode): HostOperator | undefined =>
  OPERATORS.get(`${domain} ${operator}`);
